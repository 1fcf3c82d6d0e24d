"""The Path's evaluator: which boundary between Town and an A2A agent broke first."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from protocol.records import Event, Json, Stage
from town.evidence.verdicts import not_tested, skip_after_break, town_error
from town.path.checks import journey, resilience
from town.path.checks.observations import Trace
from town.path.profile import PathProfile

VERSION = "town-path-2"


def evaluate(document: Json, events: Iterable[Event]) -> list[Stage]:
    profile, trace = msgspec.convert(document, PathProfile), Trace(events)
    stages = _stages(profile, trace)
    if (refusal := resilience.refused_version(trace)) is None:
        return stages
    if refusal.name in profile.checks:
        return [refusal if it.name == refusal.name and it.status != "error" else it for it in stages]
    # A profile that did not ask for the check is told, and is not failed for it.
    return [
        replace(it, note=f"{it.note} {refusal.note}") if it.name == "protocol_invocation" else it
        for it in stages
    ]


def evaluate_v1(document: Json, events: Iterable[Event]) -> list[Stage]:
    """For bundles that name `town-path-1`."""
    return _stages(msgspec.convert(document, PathProfile), Trace(events))


def risks_in(stages: Iterable[Stage]) -> list[str]:
    return [stage.name for stage in stages if stage.note.startswith(resilience.TOLERATED)]


def _stages(profile: PathProfile, trace: Trace) -> list[Stage]:
    stages = skip_after_break(journey.stages(profile, trace))
    # A wrong answer does not stop the checks. Having no answer does.
    answered = (first := trace.outcome("first")) is not None and first.seen.failure is None
    broken = None if answered else next((stage.name for stage in stages if stage.status == "failed"), None)
    stages += [
        not_tested(check, f"Not reached: {broken} broke first.")
        if broken
        else resilience.judge(check, trace, is_risk=check in (profile.risks or ()))
        for check in profile.checks
    ]
    if crash := trace.first("town_driver_error"):
        undecided = (n for n, stage in enumerate(stages) if stage.status == "not_enough_evidence")
        index = next(undecided, len(stages) - 1)
        stages[index] = town_error(stages[index].name, f"its driver raised {crash.detail['error']}.", [crash])
    return stages
