"""How stages are worded, and how they add up to a verdict."""

from collections.abc import Iterable, Sequence

from protocol.records import Event, Stage, Status, Verdict

STATUS_LABELS: dict[Status, str] = {
    "passed": "Passed",
    "failed": "Failed",
    "not_enough_evidence": "Inconclusive",
    "not_tested": "Not tested",
    "error": "ERROR",
}
# A stage points at its evidence; it does not copy the run.
EVIDENCE_IDS_MAX = 20


def passed(name: str, note: str, evidence: Iterable[Event]) -> Stage:
    return Stage(name, "passed", _ids(evidence), note)


def failed(name: str, *, expected: str, seen: str, evidence: Iterable[Event], fix: str) -> Stage:
    """The subject broke the rule. The first event of `evidence` is where it shows."""
    ids = _ids(evidence)
    where = f" (event {ids[0]})" if ids else ""
    return Stage(name, "failed", ids, f"Expected {expected}; saw {seen}{where}. {fix}")


def inconclusive(name: str, note: str, evidence: Iterable[Event] = ()) -> Stage:
    """The stage should have been decided, but the record does not show it either way."""
    return Stage(name, "not_enough_evidence", _ids(evidence), note)


def not_tested(name: str, note: str) -> Stage:
    return Stage(name, "not_tested", [], note)


def town_error(name: str, note: str, evidence: Iterable[Event] = ()) -> Stage:
    return Stage(name, "error", _ids(evidence), f"Town's own fault, not the agent's: {note}")


def skip_after_break(stages: Iterable[Stage]) -> list[Stage]:
    """Stages that lack evidence only because an earlier one broke were never reached."""
    result: list[Stage] = []
    broken = None
    for stage in stages:
        if broken and stage.status == "not_enough_evidence":
            stage = not_tested(stage.name, f"Not reached: {broken} broke first.")
        elif not broken and stage.status in ("failed", "error"):
            broken = stage.name
        result.append(stage)
    return result


def verdict_of(stages: Sequence[Stage]) -> Verdict:
    statuses = {stage.status for stage in stages} - {"not_tested"}
    if "error" in statuses:
        return "error"
    if "failed" in statuses:
        return "failed"
    return "passed" if statuses == {"passed"} else "incomplete"


def _ids(events: Iterable[Event]) -> list[str]:
    ids: dict[str, None] = {}
    for event in events:
        ids[event.event_id] = None
        if len(ids) == EVIDENCE_IDS_MAX:
            break
    return list(ids)
