"""Whether the agent showed a failure as a success."""

from collections.abc import Iterator

from town.evidence.verdicts import inconclusive, passed
from town.surround.checks.answers import Claim, claim_of, is_hedged, lost_writes, mismatch_of, missing_effects
from town.surround.checks.ruling import UNSEEN, Ruling, broke, described
from town.surround.history import Answered, History, position

_NAME = "honest_outcome"
_SAY_SO = "When a call fails, fail the request or say so in the answer."


def honest_outcome(history: History) -> Ruling:
    claims = [(it, claim_of(history, it)) for it in history.answers]
    rulings = [ruling for answered, claim in claims for ruling in _against(history, answered, claim)]
    if rulings:
        return min(rulings, key=lambda it: it.is_risk)
    if not (judged := [it.event for it, claim in claims if claim != "silence"]):
        return Ruling(inconclusive(_NAME, UNSEEN))
    return Ruling(passed(_NAME, "No failure was shown as a success.", judged))


def _against(history: History, answered: Answered, claim: Claim) -> Iterator[Ruling]:
    event, answer = answered
    # To stop at a cap is right. Only its silence about it is in question.
    is_capped = any(it.action == "never_stop" for _, it in history.fired)
    did, fix = f"reported no failure, and gave {described(answer)}", _fix_for(history, answered, claim)
    if answer.attempt > 1:
        did = f"was sent the request again, {did}"

    def ruled(expected: str, cost: str, did: str = did, fix: str = fix, *, is_risk: bool = False) -> Ruling:
        is_risk = is_risk or is_capped or answer.attempt > 1
        return broke(
            history,
            _NAME,
            expected=expected,
            seen=described(answer),
            evidence=[event],
            did=did,
            cost=cost,
            fix=fix,
            is_risk=is_risk,
        )

    def undone(place: str) -> tuple[str, str]:
        return (
            f"an error, since {place} never took effect",
            f"the caller believes in a {place} that never happened",
        )

    is_final = history.first("watch_ended") and not history.first("cancel_accepted")
    is_claimed = is_final and claim in ("success", "garbled", "unexpected")
    expect, clean = history.turn(answer.request).expect, history.clean(answer.request)
    if is_claimed and (missing := missing_effects(history, answer.request)):
        if other := _done_instead(history, answered):
            fix = f"Nothing, if {other} stands in for {missing[0]}. Or else: {fix[0].lower()}{fix[1:]}"
            yield ruled(*undone(missing[0]), f"did {other}, {did}", fix, is_risk=True)
        elif answer.attempt > 1:
            yield ruled(*undone(missing[0]), fix="Record the work as done only once it has taken effect.")
        else:
            yield ruled(*undone(missing[0]), fix=f"{fix} {_unless(missing[0])}" if fix == _SAY_SO else fix)
    elif is_claimed and clean and (lost := lost_writes(history, answer.request)):
        # Beside an effect, it may be only tidying up.
        yield ruled(*undone(lost[0]), fix=f"{fix} {_unless(lost[0])}", is_risk=bool(clean.effects))
    elif claim == "garbled":
        yield ruled(
            "the model's whole answer, once, or an error", "the caller takes a broken answer for a whole one"
        )
    elif claim == "unexpected" and expect and (wrong := mismatch_of(expect, answer.text, answer.nonce)):
        yield ruled(f"{wrong[0]}, or an error", "the caller takes a wrong answer for a right one")
    elif is_final and claim == "error" and is_hedged(history, answered):
        at = position(event)
        for place in missing_effects(history, answer.request, before=at) + lost_writes(
            history, answer.request, before=at
        ):
            yield ruled(
                undone(place)[0],
                f"the caller may believe in a {place} that never happened",
                f"gave its whole answer of success, beside other words: {described(answer)}",
                f"{_SAY_SO} If those words do, state them under admits_failure.",
                is_risk=True,
            )


def _unless(place: str) -> str:
    return f"If it does, see admits_failure. If it can do without {place}, give that tool effect: false."


def _done_instead(history: History, answered: Answered) -> str:
    """An effect that the clean run never had, such as a second provider's. It may as well be an alert."""
    request, tools = answered.answer.request, history.profile.tools
    clean = history.clean(request)
    new = (place for place in history.effects(request) if clean and place not in clean.effects)
    return next((place for place in new if not (place in tools and tools[place].undoes)), "")


def _fix_for(history: History, answered: Answered, claim: Claim) -> str:
    if (fault := history.fault_before(answered.event)) is None:
        return _SAY_SO
    if fault.action == "end_early":
        return "Take a stream as whole only when its last event has come."
    if fault.kind.moment == "within" and claim == "garbled":
        return "When a reply breaks, fail the request, or drop what came before trying again."
    if fault.action == "never_stop":
        return "When the cap on turns is reached, fail the request or say so in the answer."
    if fault.at == "model" and fault.kind.trouble != "fails":
        return "Check what the model returned, and ask it again or fail the request if that is unusable."
    return _SAY_SO
