"""The faults that a search tries in the Lab. Every one of them ends, and none makes an agent lie."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from random import Random
from typing import TypeVar

from protocol.records import Event, Json
from town.base.text import counted
from town.lab import faults as declared
from town.trials import Faults

T = TypeVar("T")

_MESSAGES_MAX = 1000
# Shorter than most waits for a reply, and longer than most patience.
_SHORT_S, _LONG_S = 2.0, 30.0
_MOMENT_S = 0.01
_FAULTS_MAX = 6
_RATES = (0.1, 0.3, 0.5)


def openings(events: Iterable[Event]) -> Faults:
    """Each thing that can befall each message, and a crash of its recipient just before and after it."""
    counts: Counter[tuple[str, str, str]] = Counter()
    messages: list[Json] = []
    moments: dict[tuple[str, float], None] = {}
    for event in events:
        detail = event.detail
        if event.kind == "message_sent":
            counts[link := (detail["kind"], detail["from"], detail["to"])] += 1
            messages.append({"kind": link[0], "from": link[1], "to": link[2], "nth": counts[link]})
        elif event.kind == "message_delivered":
            for at in (event.at + _MOMENT_S, event.at - _MOMENT_S):
                moments[detail["to"], max(round(at, 3), _MOMENT_S)] = None
    mishaps: list[Json] = [
        {"action": "duplicate"},
        {"action": "drop"},
        {"action": "delay", "delay": _SHORT_S},
        {"action": "duplicate", "delay": _LONG_S},
        {"action": "delay", "delay": _LONG_S},
        {"action": "corrupt"},
    ]
    return [
        *({"action": it["action"]} | message | it for it in mishaps for message in _spread(messages)),
        *(
            {"action": "crash", "agent": agent, "at": at, "restart": round(at + _SHORT_S, 3)}
            for agent, at in _spread(list(moments))
        ),
    ]


def _spread(items: list[T]) -> list[T]:
    return items[:: math.ceil(len(items) / _MESSAGES_MAX) or 1]


class Schedules:
    """Draws schedules for the town in which these single faults were seen.

    Each uses only some kinds of fault, so that one kind cannot always mask what another would show.
    """

    def __init__(self, singles: Faults, random: Random) -> None:
        self._random = random
        self._singles = singles
        self._messages = [fault for fault in singles if fault["action"] == "drop"]
        self._moments = [fault["at"] for fault in singles if fault["action"] == "crash"] or [_MOMENT_S]
        self._agents = sorted({message[end] for message in self._messages for end in ("from", "to")})
        self._kinds = [self._single, self._retry, self._crash, self._partition, self._weather]

    def __call__(self) -> Faults:
        random = self._random
        kinds = random.sample(self._kinds, random.randint(1, 3))
        return [random.choice(kinds)() for _ in range(random.randint(2, _FAULTS_MAX))]

    def _single(self) -> Json:
        fault: Json = self._random.choice(self._singles)
        return fault | {"delay": self._length()} if "delay" in fault else fault

    def _retry(self) -> Json:
        """The loss of a message that may be sent only because an earlier one was lost."""
        message: Json = self._random.choice(self._messages)
        return message | {"nth": message["nth"] + self._random.randrange(3)}

    def _crash(self) -> Json:
        at, restart = self._window()
        return {"action": "crash", "agent": self._random.choice(self._agents), "at": at, "restart": restart}

    def _partition(self) -> Json:
        agents = self._random.sample(self._agents, len(self._agents))
        if len(agents) < 2:
            return self._crash()
        cut, (start, heal) = self._random.randrange(1, len(agents)), self._window()
        fault = {"action": "partition", "groups": [sorted(agents[:cut]), sorted(agents[cut:])]}
        return (
            fault
            | {"start": start, "heal": heal}
            | ({"one_way": True} if self._random.random() < 0.3 else {})
        )

    def _weather(self) -> Json:
        random, (start, end) = self._random, self._window()
        kinds: list[Json] = [
            {"action": "drop_rate", "rate": random.choice(_RATES)},
            {"action": "reorder", "rate": random.choice(_RATES)},
            {"action": "latency", "jitter": self._length()},
        ]
        return random.choice(kinds) | {"start": start, "end": end}

    def _length(self) -> float:
        """As likely to be tenths of a second as tens."""
        return round(math.exp(self._random.uniform(math.log(0.1), math.log(_LONG_S))), 1)

    def _window(self) -> tuple[float, float]:
        """It opens at a moment of the clean run, or later, where a recovery may be under way."""
        random = self._random
        start = random.choice(self._moments) + random.choice((-0.1, 0, self._length()))
        start = max(round(start, 3), _MOMENT_S)
        return start, round(start + self._length(), 3)


def over_by(faults: Sequence[declared.Fault]) -> float:
    """When the last window has closed, plus all that delays can add."""
    ends = [fault.window[1] for fault in faults if fault.window[1] < math.inf]
    return max(ends, default=0) + sum(getattr(it, "delay", 0) + getattr(it, "jitter", 0) for it in faults)


def tell(faults: Sequence[declared.Fault], events: Iterable[Event]) -> list[str]:
    """In the order in which they struck."""
    strikes: dict[int, list[float]] = {}
    for event in events:
        if event.observer in ("town", "transport"):
            for index in event.detail.get("faults", ()):
                strikes.setdefault(index, []).append(event.at)
    return [f"At {times[0]:g} s, {_told(faults[index], len(times))}." for index, times in strikes.items()]


def _told(fault: declared.Fault, strikes: int) -> str:
    until = f"until {fault.window[1]:g} s"
    match fault:
        case declared.Crash():
            return f"{fault.agent} crashes, and is down {until}"
        case declared.Partition():
            near, far = (group[0] if len(group) == 1 else f"({', '.join(group)})" for group in fault.groups)
            cut = f"from {near} to {far}" if fault.one_way else f"between {near} and {far}"
            return f"the network is cut {cut} {until}, which loses {counted(strikes, 'message')}"
        case declared.Drop():
            return f"{_message(fault)} is lost"
        case declared.Duplicate():
            return f"{_message(fault)} is duplicated, and the copy comes {fault.delay:g} s later"
        case declared.Delay():
            return f"{_message(fault)} is held up for {fault.delay:g} s"
        case declared.Corrupt():
            return f"{_message(fault)} is changed on its way"
    verb = {"drop_rate": "loses", "reorder": "reorders"}.get(fault.action, "delays")
    return f"the network {verb} messages {until}, {strikes:,} in all"


def _message(fault: declared.Drop | declared.Duplicate | declared.Delay | declared.Corrupt) -> str:
    which = f"the first {fault.kind}" if fault.nth == 1 else f"{fault.kind} number {fault.nth}"
    return f"{which} from {fault.sender} to {fault.to}"
