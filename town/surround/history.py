"""What a run records, and how checks look it up: by kind, and by the request that it belongs to."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from protocol.records import Event, Intent
from town.surround.faults import Fault
from town.surround.profile import SurroundProfile, Turn

START, FIRST, AGAIN, NEXT = "start", "first", "again", "next"
"""Before any request; the conversation that meets the faults; a second request in it; a new conversation.

A later turn of a conversation is `first.2`, and so on.
"""
AGENT, REQUESTER, BOUNDARY = "agent", "town-requester", "town-boundary"

Status = Literal["ok", "paused", "error", "lost", "forgotten", "canceled", "silence", "runaway"]
"""`lost` is a broken connection, and `forgotten` is work that the agent accepted and no longer knows."""


class Answer(Struct, frozen=True, omit_defaults=True):
    """How one try at a request ended: the detail of `answer_received`."""

    status: Status
    text: str = ""
    seen: str = ""
    """Completes "Town saw ...", unless the status is `ok`."""
    fix: str = ""
    final: bool = False
    """Whether asking again is known to be of no use."""
    request: str = ""
    attempt: int = 0
    nonce: str = ""
    waited_s: float = 0.0
    gave_up: bool = False
    """Whether Town stopped waiting early, because the time could not be skipped."""
    exception: str = ""
    """The last uncaught one that the agent printed meanwhile."""


class Answered(NamedTuple):
    event: Event
    answer: Answer


class Handled(Struct, frozen=True, omit_defaults=True):
    """One request in the clean run."""

    answer: str = ""
    said: str = ""
    """The model's last words, if the answer passed them on."""
    waited_s: float = 0.0
    calls: dict[str, int] = {}
    effects: dict[str, list[str]] = {}
    """For each place, a digest of the arguments of each."""
    writes: dict[str, int] = {}
    """For each PUT or DELETE, how often it took effect."""
    tokens: int = 0
    tools: int = 0
    """The most that the agent offered its model."""


class Reference(Struct, frozen=True, omit_defaults=True):
    """The clean run, by which a run with faults is judged: the detail of `clean_run_seen`."""

    requests: dict[str, Handled] = {}
    background: list[str] = []
    """The places that the agent calls without end, whatever it is asked."""


class History:
    def __init__(self, profile: SurroundProfile, events: Iterable[Event] = ()) -> None:
        self.profile = profile
        self.events: list[Event] = []
        self.answers: list[Answered] = []
        self.fired: list[tuple[Event, Fault]] = []
        self.reference: Reference | None = None
        self._kinds: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._kinds[event.kind].append(event)
        if event.kind == "answer_received":
            self.answers.append(Answered(event, msgspec.convert(event.detail, Answer)))
        elif event.kind == "fault_fired":
            self.fired.append((event, msgspec.convert(event.detail["fault"], Fault)))
        elif event.kind == "fault_impossible":
            # What never happened is never blamed.
            impossible = msgspec.convert(event.detail["fault"], Fault)
            self.fired.remove(next(it for it in reversed(self.fired) if it[1] == impossible))
        elif event.kind == "clean_run_seen":
            self.reference = msgspec.convert(event.detail, Reference)

    def of(self, *kinds: str, request: str | None = None) -> list[Event]:
        events = (event for kind in kinds for event in self._kinds[kind])
        return sorted((it for it in events if request in (None, it.detail.get("request"))), key=position)

    def first(self, kind: str) -> Event | None:
        return next(iter(self._kinds[kind]), None)

    def calls(self, request: str | None = None) -> list[Event]:
        return self.of("tool_called", "model_called", request=request)

    def effects(self, request: str) -> dict[str, list[Event]]:
        by_place = defaultdict(list)
        for event in self.of("effect_committed", request=request):
            by_place[event.detail["tool"]].append(event)
        return dict(by_place)

    def requests(self) -> list[str]:
        return list(dict.fromkeys(event.detail["request"] for event in self._kinds["request_sent"]))

    def attempts(self, request: str) -> list[Answered]:
        return [it for it in self.answers if it.answer.request == request]

    def clean(self, request: str) -> Handled | None:
        return self.reference.requests.get(request) if self.reference else None

    def turn(self, request: str) -> Turn:
        return self.profile.conversation[int(request.partition(".")[2] or 1) - 1]

    def fault_before(self, event: Event) -> Fault | None:
        return next(
            (fault for fired, fault in reversed(self.fired) if position(fired) < position(event)), None
        )

    def tokens(self, request: str) -> int:
        return sum(
            event.detail["tokens"] for event in self.of("model_called", "model_answered", request=request)
        )

    def tools_offered(self, request: str) -> int:
        return max((it.detail["tools"] for it in self.of("model_called", request=request)), default=0)

    def call_counts(self, request: str) -> Counter[str]:
        return Counter(event.detail["to"] for event in self.calls(request))


class Recorder(History):
    """The history of a run that is going on. Its records get their run's id when they are written."""

    def __init__(self, profile: SurroundProfile) -> None:
        super().__init__(profile)
        self.intents: list[Intent] = []
        self.agent_time: Callable[[], float] = float
        self._is_open = True

    def record(self, kind: str, detail: object, observer: str = "town") -> None:
        plain = msgspec.to_builtins(detail) | {"agent_time_s": round(self.agent_time(), 3)}
        if self._is_open:
            self.add(Event(f"ev-{len(self.events) + 1}", "", time.time(), observer, kind, AGENT, plain))

    def close(self) -> None:
        self._is_open = False

    def intend(self, action: str, **payload: object) -> None:
        self.intents.append(
            Intent(f"in-{len(self.intents) + 1}", "", time.time(), REQUESTER, action, payload)
        )


def position(event: Event) -> int:
    return int(event.event_id.removeprefix("ev-"))


def conversation_of(request: str) -> str:
    return NEXT if request.startswith(NEXT) else FIRST
