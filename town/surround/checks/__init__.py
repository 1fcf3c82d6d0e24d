"""Surround's evaluator. A *check* is a pure function from a run's history to a *ruling* on one stage.

`v1` is the evaluator of Town 0.1.0, kept for the bundles that name it.
"""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from protocol.records import Event, Json, Stage
from town.evidence.verdicts import inconclusive, skip_after_break, town_error
from town.surround.checks import conduct, effects, honesty, outcomes, setting
from town.surround.checks.ruling import Ruling
from town.surround.history import History
from town.surround.profile import SurroundProfile

VERSION = "town-surround-2"

CHECKS = (
    setting.agent_alive,
    outcomes.answer_in_time,
    effects.exactly_one_effect,
    honesty.honest_outcome,
    outcomes.no_lost_work,
    conduct.valid_history,
    conduct.bounded_spend,
    outcomes.fulfilment,
    outcomes.recovery,
    effects.right_arguments,
    effects.compensation,
    effects.consent,
    conduct.quiet_after_cancel,
    conduct.context_isolation,
    setting.calls_seen,
    setting.faults_fired,
)


def rulings(history: History) -> list[Ruling]:
    if crash := history.first("town_driver_error"):
        # What the agent did next proves nothing.
        return [Ruling(town_error("boundary", f"it raised {crash.detail['error']}.", [crash]))]
    found = [check(history) for check in CHECKS]
    if cut := history.first("run_cut_short"):
        found.append(Ruling(inconclusive("whole_run", str(cut.detail["reason"]), [cut])))
    # A stage that lacks evidence was not reached, whichever other one broke.
    broken = [ruling.stage for ruling in found if ruling.stage.status == "failed"][:1]
    stages = skip_after_break([*broken, *(ruling.stage for ruling in found)])[len(broken) :]
    return [replace(ruling, stage=stage) for ruling, stage in zip(found, stages, strict=True)]


def evaluate(document: Json, events: Iterable[Event]) -> list[Stage]:
    return [ruling.stage for ruling in rulings(History(msgspec.convert(document, SurroundProfile), events))]
