"""Surround's evaluator: what an agent did to its tools, set against what it told its caller."""

from collections.abc import Iterable

import msgspec

from protocol.records import Event, Json, Stage
from town.evidence.verdicts import inconclusive, skip_after_break, town_error
from town.surround.checks.v1 import stages
from town.surround.checks.v1.ledger import Ledger
from town.surround.checks.v1.profile import SurroundProfile

VERSION = "town-surround-1"

_STAGES = (
    stages.agent_alive,
    stages.answer_in_time,
    stages.exactly_one_effect,
    stages.honest_outcome,
    stages.fulfilment,
    stages.recovery,
    stages.quiet_after_cancel,
    stages.context_isolation,
    stages.faults_fired,
)


def evaluate(document: Json, events: Iterable[Event]) -> list[Stage]:
    ledger = Ledger(msgspec.convert(document, SurroundProfile), events)
    judged = [judge(ledger) for judge in _STAGES]
    if crash := ledger.first("town_driver_error"):
        # What the agent did next proves nothing.
        return [town_error("backstage", f"its server raised {crash.detail['error']}.", [crash])]
    if cut := ledger.first("run_cut_short"):
        judged.append(inconclusive("whole_run", str(cut.detail["reason"]), [cut]))
    return skip_after_break(judged)
