"""A Surround run's events, sorted by the request that they belong to."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from protocol.records import Event
from town.evidence.answers import text_of, value_of
from town.evidence.expectations import Expectation
from town.path.checks.journey import content_mismatches
from town.path.checks.observations import Seen, Sighting, Trace
from town.surround.checks.v1.profile import GIVE_UP, SurroundProfile, reads_as_failure

FIRST, NEXT = "first", "next"
"""The request that meets the faults, and the one that follows it in a new context."""
RESENT, CANCEL = f"{FIRST}-resent", "cancel"

Outcome = Literal["success", "wrong", "error", "silence"]
"""`wrong` is an answer that admits no failure, and is not what the profile expects."""


def outcome_of(profile: SurroundProfile, seen: Seen) -> Outcome:
    if seen.failure is not None:
        return "silence" if seen.failure.timed_out else "error"
    if seen.state not in (None, "completed"):
        return "error"
    value, text = value_of(seen.parts), text_of(seen.parts)
    text = text or msgspec.json.encode(value).decode()
    expected = next(content_mismatches(profile.exchange, seen), None) is None
    if profile.admits_failure is not None and meets(profile.admits_failure, value, text):
        return "error"
    if profile.expect is not None and expected:
        return "success"
    is_unexpected = profile.expect is not None
    if GIVE_UP in text or (
        profile.admits_failure is None and reads_as_failure(text, is_unexpected=is_unexpected)
    ):
        return "error"
    return "success" if expected else "wrong"


def meets(expectation: Expectation, value: object, text: str) -> bool:
    return next(expectation.mismatches(value, text=text), None) is None


class Ledger(Trace):
    def __init__(self, profile: SurroundProfile, events: Iterable[Event]) -> None:
        super().__init__(events)
        self.profile = profile
        # A step's first sighting may be the task's acknowledgement. Its last is how it ended.
        self.endings = [
            steps[-1] for step, steps in self.steps.items() if step != CANCEL and not steps[-1].seen.running
        ]
        canceled = [it.event for steps in self.steps.values() for it in steps if it.seen.state == "canceled"]
        self.accepted_cancel = min(canceled, key=position, default=None) if CANCEL in self.steps else None

    def of(self, request: str, *kinds: str) -> list[Event]:
        events = (event for kind in kinds for event in self.kinds[kind] if event.detail["request"] == request)
        return sorted(events, key=position)

    def effects(self, request: str, tool: str) -> list[Event]:
        return [event for event in self.of(request, "effect_committed") if event.detail["tool"] == tool]

    def attempts(self, request: str) -> list[Sighting]:
        """How each of the caller's tries ended, in order."""
        return [ending for ending in self.endings if request_of(ending.seen) == request]

    def last_try(self, request: str) -> Sighting | None:
        """None unless the caller had stopped asking when the run ended."""
        tries = [it for it in self.attempts(request) if not it.seen.step.startswith(RESENT)]
        return tries[-1] if tries and self.of(request, "request_ended") else None

    def ended_in(self, *outcomes: Outcome, request: str | None = None) -> list[Sighting]:
        endings = self.endings if request is None else self.attempts(request)
        return [ending for ending in endings if outcome_of(self.profile, ending.seen) in outcomes]


def request_of(seen: Seen) -> str:
    return seen.step.partition("-")[0]


def position(event: Event) -> int:
    return int(event.event_id.removeprefix("ev-"))
