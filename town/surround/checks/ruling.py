"""What a check gives: a stage and, if it broke, how grave that is and the story of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.evidence.verdicts import failed
from town.surround.history import FIRST, NEXT, Answer, History, position

UNSEEN = "The run ended before this could be seen."


@dataclass(frozen=True)
class Ruling:
    stage: Stage
    is_risk: bool = False
    cause: str = ""
    story: list[str] = field(default_factory=list)


def broke(
    history: History,
    name: str,
    *,
    expected: str,
    seen: str,
    evidence: Sequence[Event],
    did: str,
    cost: str,
    fix: str,
    cause: str | None = None,
    is_risk: bool = False,
    is_arguable: bool = True,
) -> Ruling:
    """Only the faults that fired before the first piece of evidence are told of.

    If it `is_arguable`, it is only a risk after a fault that an agent may fairly pass on.
    """
    faults = [fault for fired, fault in history.fired if position(fired) < position(evidence[0])]
    town_did = f"Town: {'; then '.join(map(str, faults))}." if faults else "Town: no fault at all."
    if cause is None:
        cause = f"when {faults[-1].trouble}" if faults else ""
    story = [town_did, f"The agent: {did}.", f"Cost: {cost}{_spending(history)}.", f"Change: {fix}"]
    stage = failed(name, expected=expected, seen=seen, evidence=evidence, fix=fix)
    return Ruling(stage, is_risk or (is_arguable and any(it.kind.arguable for it in faults)), cause, story)


def which(request: str) -> str:
    name, _, turn = request.partition(".")
    said = {FIRST: "the request", NEXT: "the next request"}.get(name, "a second request in the conversation")
    return f"turn {turn} of {said}" if turn else said


def described(answer: Answer) -> str:
    said = excerpt(answer.text) if answer.text else "an empty answer"
    return f"{answer.seen}{f' with {said}' if answer.text else ''}" if answer.seen else said


def duration(seconds: float) -> str:
    for unit, size in (("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size * 0.99:
            return counted(round(seconds / size), unit)
    return f"{seconds:.3g} s"


def _spending(history: History) -> str:
    clean = history.clean(FIRST)
    if clean is None or (extra := len(history.calls(FIRST)) - sum(clean.calls.values())) <= 0:
        return ""
    tokens = history.tokens(FIRST) - clean.tokens
    return f"; {counted(extra, 'call')}{f' and {tokens:,} tokens' * (tokens > 0)} more than the clean run"
