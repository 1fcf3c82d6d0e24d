"""The single faults that a search tries in the Lab. Each ends, and none makes an agent lie."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from protocol.records import Event, Json
from town.lab import faults as declared
from town.trials import Faults

T = TypeVar("T")

_MESSAGES_MAX = 1000
# Shorter than most waits for a reply, and longer than most patience.
_SHORT_S, LONG_S = 2.0, 30.0
_MOMENT_S = 0.01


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
        {"action": "duplicate", "delay": LONG_S},
        {"action": "delay", "delay": LONG_S},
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


def over_by(faults: Sequence[declared.Fault]) -> float:
    """When the last window has closed, and the last message that was held up has come."""
    latest, undated_s = 0.0, 0.0
    for fault in faults:
        start, end = fault.window
        delay_s = getattr(fault, "delay", 0) + getattr(fault, "jitter", 0)
        latest = max(latest, (end if end < math.inf else start) + delay_s)
        undated_s += 0 if start else delay_s
    return latest + undated_s
