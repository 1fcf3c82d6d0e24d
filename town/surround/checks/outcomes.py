"""What the agent told its caller, and when."""

from town.base.text import counted, excerpt
from town.evidence.verdicts import inconclusive, not_tested, passed
from town.surround.checks.answers import DONE, claim_of
from town.surround.checks.ruling import UNSEEN, Ruling, broke, described, duration, which
from town.surround.diagnosis import next_step
from town.surround.history import AGAIN, FIRST, NEXT, Answered, History, position
from town.surround.profile import ANSWER_SECONDS


def answer_in_time(history: History) -> Ruling:
    name = "answer_in_time"
    late = [it for it in history.answers if it.answer.status == "silence" and not _is_lost_work(history, it)]
    if late:
        return _hang(history, name, late[0])
    for event, answer in history.answers:
        clean, fault = history.clean(answer.request), history.fault_before(event)
        is_long = clean and answer.waited_s > clean.waited_s + ANSWER_SECONDS
        if (
            is_long
            and fault
            and answer.status in ("ok", "paused", "error")
            and not history.profile.limits.answer_seconds
        ):
            who = fault.who or "each service"
            only_failed = all(it.kind.trouble == "fails" for _, it in history.fired)
            fix = (
                f"Try {who} again sooner or fewer times" if only_failed else f"Give {who} a shorter deadline"
            )
            return broke(
                history,
                name,
                expected=f"an answer or an error to {which(answer.request)} within {ANSWER_SECONDS:g} s",
                seen=f"one after {duration(answer.waited_s)}",
                evidence=[event],
                did=f"{'answered' if answer.status == 'ok' else 'gave up'} after {duration(answer.waited_s)}",
                cost="its caller waits that long",
                fix=f"{fix}, or set limits.answer_seconds.",
                is_risk=True,
            )
    if not (ended := [it for it in history.answers if it.answer.status not in ("silence", "runaway")]):
        return Ruling(inconclusive(name, UNSEEN))
    longest = duration(max(it.answer.waited_s for it in ended))
    note = (
        f"{counted(len(ended), 'message')} each got an answer or an error, after waiting at most {longest}."
    )
    return Ruling(passed(name, note, [it.event for it in ended]))


def _hang(history: History, name: str, answered: Answered) -> Ruling:
    event, answer = answered
    fault, waited = history.fault_before(event), duration(answer.waited_s)
    did, fix = f"was still waiting after {waited}", "Find what it waits for, and give that wait an end."
    if answer.seen:
        did, fix = "never stopped computing", "Give its loop an end."
    elif answer.exception:
        did = f"raised {answer.exception}, and had still not answered after {waited}"
        fix = "Catch the exception where the work is done, and end the request as failed."
    elif fault and fault.kind.trouble == "is silent":
        fix = f"Give every call to {fault.who} a timeout."
    elif fault and fault.kind.spoil:
        fix = f"When a call to {fault.who or 'a service'} breaks, stop waiting for it, and end any retries."
    elif dial := history.first("dial_silent"):
        fix = "It waits for {to} to speak first, which is not HTTP. Add --reach {to}.".format(**dial.detail)
    if answer.gave_up:
        did += " of real time. Its clock could not be moved, so it may yet give up later"
    return broke(
        history,
        name,
        expected=f"an answer or an error to {which(answer.request)}{f' within {waited}' * (not answer.seen)}",
        seen=answer.seen or "neither",
        evidence=[event],
        did=did,
        cost="its caller gets no answer",
        fix=fix,
        is_risk=answer.gave_up and not answer.exception,
        is_arguable=False,
    )


def _is_lost_work(history: History, answered: Answered) -> bool:
    event, answer = answered
    accepted = [
        it
        for it in history.of("request_accepted", request=answer.request)
        if it.detail["attempt"] == answer.attempt
    ]
    was_killed = accepted and any(
        position(accepted[0]) < position(it) < position(event) for it in history.of("agent_killed")
    )
    last = history.fault_before(event)
    return answer.status == "forgotten" or bool(
        answer.status == "silence" and was_killed and last and last.kind.interfere
    )


def no_lost_work(history: History) -> Ruling:
    name = "no_lost_work"
    for answered in history.answers:
        if _is_lost_work(history, answered):
            event, answer = answered
            seen = answer.seen or f"it still unfinished after {duration(answer.waited_s)}"
            return broke(
                history,
                name,
                expected="work that was accepted to be finished after a restart",
                seen=seen,
                evidence=[event, *history.of("request_accepted", "agent_killed")],
                did=f"accepted the work, and lost it in the restart: Town saw {seen}",
                cost="the caller believes that it will be done",
                fix="Store the work before accepting it, and take up what is unfinished at each start.",
                cause="",
                is_risk=answer.gave_up,
            )
    if not (history.first("request_accepted") and history.first("agent_killed")):
        return Ruling(not_tested(name, "The agent was not restarted with work that it had accepted."))
    return Ruling(
        passed(
            name,
            "Work that was accepted outlived the restart.",
            history.of("request_accepted", "agent_killed"),
        )
    )


def fulfilment(history: History) -> Ruling:
    name = "fulfilment"
    if history.first("cancel_accepted"):
        return Ruling(not_tested(name, "The request was canceled."))
    fix = "Reconnect after a failure, and do not keep it as the request's answer."
    if history.first("agent_killed") and history.profile.turns:
        fix = "Store the conversation where it outlasts the process."
    # It needs the caller to ask again, so with a fault it is a risk.
    return _met(history, name, [it for it in history.requests() if it.startswith(FIRST)], fix, is_risk=True)


def recovery(history: History) -> Ruling:
    name, later = "recovery", [it for it in history.requests() if not it.startswith(FIRST)]
    if not later and history.first("watch_ended"):
        return Ruling(not_tested(name, "No later request was made."))
    fix = "Reconnect, and release whatever the first request held."
    ruling = _met(history, name, later, fix, is_risk=False)
    return (ruling.stage.status == "passed" and _lost_tools(history, name)) or ruling


def _lost_tools(history: History, name: str) -> Ruling | None:
    """A model answers without its tools too, so the answer cannot show this."""
    clean, asked = history.clean(NEXT), history.of("model_called", request=NEXT)
    if not (clean and asked and history.fired) or (offered := history.tools_offered(NEXT)) >= clean.tools:
        return None
    if position(history.fired[-1][0]) > position(history.of("request_sent", request=NEXT)[0]):
        return None
    return broke(
        history,
        name,
        expected=f"its model to be offered {counted(clean.tools, 'tool')} again, as in the clean run",
        seen=str(offered or "none"),
        evidence=asked,
        did=f"lost {counted(clean.tools - offered, 'tool')}, and answered the next request with no error",
        cost="later callers get answers that no tool backs",
        fix="Open a new session when the server has lost the old one, and list the tools again.",
    )


def _met(history: History, name: str, requests: list[str], fix: str, *, is_risk: bool) -> Ruling:
    successes = []
    for request in requests:
        attempts = history.attempts(request)
        claims = [claim_of(history, it) for it in attempts]
        if done := [it for it, claim in zip(attempts, claims, strict=True) if claim in DONE]:
            successes.append(done[0])
        elif not history.of("request_ended", request=request) or set(claims) != {"error"}:
            return Ruling(inconclusive(name, UNSEEN))
        elif is_risk and history.fired and attempts[-1].answer.final:
            return Ruling(not_tested(name, "The job ended in an error, and Town did not send it again."))
        else:
            event, answer = attempts[-1]
            raised = f", after {answer.exception}" if answer.exception else ""
            return broke(
                history,
                name,
                expected=f"{which(request)}{'' if is_risk else ', which met no fault,'} to succeed",
                seen=described(answer) + raised,
                evidence=[event],
                did=f"failed {which(request)} with no fault left: Town saw {described(answer)}{raised}",
                cost="the conversation is broken for good"
                if request == AGAIN
                else "the request is never done"
                if is_risk
                else "later callers fail too",
                fix=fix if history.fired else _why_it_failed(history, attempts[-1]),
                is_risk=is_risk,
            )
    if not successes:
        return Ruling(inconclusive(name, UNSEEN))
    last = successes[-1].answer
    after = f", after {counted(last.attempt - 1, 'error')}" if last.attempt > 1 else ""
    note = f"{which(last.request).capitalize()} succeeded{after}: {excerpt(last.text)}."
    return Ruling(passed(name, note, [it.event for it in successes]))


def _why_it_failed(history: History, answered: Answered) -> str:
    """With no fault to blame."""
    if refused := next((it for it in history.calls() if it.detail["problem"]), None):
        return f"Town refused one of its calls: {refused.detail['problem']}"
    if dial := history.first("dial_unplayed") or history.first("dial_silent"):
        return "It dialed {to}, which Town cannot play. To let it through, add --reach {to}.".format(
            **dial.detail
        )
    if fix := answered.answer.fix or next_step(answered.answer.text):
        return fix
    if routes := [it.detail["to"] for it in history.of("tool_called", request=answered.answer.request)]:
        return f"Its output should say why. If it needs more from {routes[-1]}, give that tool its returns."
    return "The agent's output should say why."
