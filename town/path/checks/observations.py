"""The details of a Path run's events: written by the driver, read by the evaluator."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from protocol.a2a.cards import Interface
from protocol.a2a.values import RUNNING, Part, State
from protocol.records import Event

_BUSY = ("a2a_http_status_429", "a2a_http_status_503")


class Failure(Struct, frozen=True, omit_defaults=True):
    category: str
    seen: str
    fix: str
    rpc_code: int | None = None

    def __str__(self) -> str:
        return f"{self.seen} [{self.category}]"

    @property
    def busy(self) -> bool:
        """The agent turned the call away to protect itself, which is no fault."""
        return self.category in _BUSY

    @property
    def timed_out(self) -> bool:
        return self.category == "a2a_timeout"


class Card(Struct, frozen=True):
    """The detail of `card_retrieved`."""

    url: str
    digest: str
    name: str
    about: str
    """The start of its description and its skills."""
    interfaces: list[Interface]


class Seen(Struct, frozen=True, omit_defaults=True):
    """The detail of `protocol_exchange` (one call) and of `fulfillment_observed` (how a task ended)."""

    step: str
    version: str
    url: str
    failure: Failure | None = None
    task_id: str = ""
    state: State | None = None
    """None for a direct message, which has `message_id`."""
    message_id: str = ""
    sent_id: str = ""
    """The `messageId` of the step's request."""
    nonce: str = ""
    parts: list[Part] = []
    artifacts: int = 0
    digest: str = ""
    nonces_in_output: list[str] = []
    nonces_anywhere: list[str] = []

    @property
    def running(self) -> bool:
        return self.state in RUNNING


class Sighting(NamedTuple):
    event: Event
    seen: Seen


class Trace:
    """A run's events by kind, and its exchanges by the step that they belong to."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.kinds: defaultdict[str, list[Event]] = defaultdict(list)
        self.steps: dict[str, list[Sighting]] = {}
        for event in events:
            self.kinds[event.kind].append(event)
            if event.kind in ("protocol_exchange", "fulfillment_observed"):
                seen = msgspec.convert(event.detail, Seen)
                self.steps.setdefault(seen.step, []).append(Sighting(event, seen))

    def first(self, kind: str) -> Event | None:
        return next(iter(self.kinds[kind]), None)

    def outcome(self, step: str) -> Sighting | None:
        return self.steps[step][-1] if step in self.steps else None

    def family(self, prefix: str) -> list[str]:
        return sorted(step for step in self.steps if step.startswith(prefix))

    def evidence(self, *steps: str) -> list[Event]:
        """The steps' events, each step's outcome first."""
        return [sighting.event for step in steps for sighting in reversed(self.steps.get(step, []))]

    def card(self) -> Card:
        return msgspec.convert(self.kinds["card_retrieved"][0].detail, Card)


def failure_of(event: Event) -> Failure:
    return msgspec.convert(event.detail, Failure)


def sickness(seen: Seen, first: Seen) -> str | None:
    """How an ordinary call went worse than the run's first one, if it did."""
    if seen.failure:
        return str(seen.failure)
    if seen.state not in (None, "completed", "input-required", first.state):
        return f"a task that ended as {seen.state}"
    return None
