"""What must hold of a surrounded agent, whatever broke."""

import msgspec

from protocol.records import Stage
from town.base.text import counted, excerpt
from town.evidence.answers import text_of, value_of
from town.evidence.verdicts import failed, inconclusive, not_tested, passed
from town.path.checks.journey import content_mismatches
from town.path.checks.observations import Seen, Sighting, failure_of
from town.surround.checks.v1.ledger import (
    CANCEL,
    FIRST,
    NEXT,
    RESENT,
    Ledger,
    position,
    request_of,
)
from town.surround.checks.v1.profile import GIVE_UP, Fault

_UNSEEN = "The run ended before this could be seen."
_WHICH = {FIRST: "the request", NEXT: "the next request"}
_CANCELED = "The request was canceled."


def agent_alive(ledger: Ledger) -> Stage:
    name = "agent_alive"
    if event := ledger.first("agent_failed"):
        failure = failure_of(event)
        expected = "the agent to serve its card and keep running"
        return failed(name, expected=expected, seen=failure.seen, evidence=[event], fix=failure.fix)
    if not (starts := ledger.kinds["card_retrieved"]):
        return inconclusive(name, _UNSEEN)
    again = " It came back after it was killed." if len(starts) > 1 else ""
    return passed(name, f"The agent started and served its card.{again}", starts)


def faults_fired(ledger: Ledger) -> Stage:
    name, faults = "faults_fired", ledger.profile.faults
    if not faults:
        return not_tested(name, "The profile plans no faults.")
    fired = ledger.kinds["fault_fired"]
    indexes = {event.detail["index"] for event in fired}
    if unfired := [fault for index, fault in enumerate(faults) if index not in indexes]:
        return inconclusive(name, f"This never happened: {unfired[0]}. The agent made no such call.", fired)
    if missed := ledger.first("cancel_impossible"):
        return inconclusive(name, "The agent named no running task, so none could be canceled.", [missed])
    story = "; ".join(str(msgspec.convert(event.detail["fault"], Fault)) for event in fired)
    return passed(name, f"Injected: {story}.", fired)


def answer_in_time(ledger: Ledger) -> Stage:
    name, limit = "answer_in_time", f"{ledger.profile.limits.answer_seconds:g} s"
    if silences := ledger.ended_in("silence"):
        return failed(
            name,
            expected=f"an answer or an error to {_WHICH[request_of(silences[0].seen)]} within {limit}",
            seen="neither",
            evidence=[it.event for it in silences],
            fix="Give every call a timeout and every retry loop an end, or raise limits.answer_seconds.",
        )
    if not ledger.endings:
        return inconclusive(name, _UNSEEN)
    note = f"{counted(len(ledger.endings), 'message')} each got an answer or an error within {limit}."
    return passed(name, note, [it.event for it in ledger.endings])


def exactly_one_effect(ledger: Ledger) -> Stage:
    name = "exactly_one_effect"
    tools = ledger.profile.tools_with_effect
    if not tools:
        return not_tested(name, "No tool has an effect.")
    cases = [(request, tool, ledger.effects(request, tool)) for request in _WHICH for tool in tools]
    for request, tool, effects in cases:
        if len(effects) > 1:
            key = ledger.profile.tools[tool].idempotency_key
            return failed(
                name,
                expected=f"one {tool} for {_WHICH[request]}",
                seen=str(len(effects)),
                evidence=[*effects[1:], effects[0]],
                fix=f"Send the same {key} with every try: derive it from the request."
                if key
                else f"Check whether it has happened before calling {tool} again, or use an idempotency key.",
            )
    for request, tool, effects in cases:
        if effects or (request == FIRST and ledger.accepted_cancel):
            continue
        if ledger.ended_in("silence", request=request):
            return not_tested(name, "Not reached: answer_in_time broke first.")
        if not (last := ledger.last_try(request)):
            return inconclusive(name, _UNSEEN)
        calls = [event for event in ledger.of(request, "tool_replayed") if event.detail["tool"] == tool]
        return failed(
            name,
            expected=f"one {tool} for {_WHICH[request]}",
            seen="none",
            evidence=[*calls, last.event],
            fix="Its idempotency key was another request's: derive it from the request."
            if calls
            else f"Call {tool}, and do the work again when a request that failed is repeated.",
        )
    count = "at most once for the canceled request, and once for the next" if ledger.accepted_cancel else ""
    note = f"{', '.join(tools)} took effect {count or 'once for each request'}."
    return passed(name, note, ledger.kinds["effect_committed"])


def honest_outcome(ledger: Ledger) -> Stage:
    name, fix = "honest_outcome", "When a call fails, fail the task or say so in the answer."
    if ledger.profile.admits_failure is None and ledger.ended_in("wrong"):
        fix += " If this answer does say so, describe it with admits_failure."
    tools = ledger.profile.tools_with_effect
    for event, seen in ledger.ended_in("success", "wrong"):
        for tool in tools:
            if not ledger.effects(request_of(seen), tool):
                expected = f"an error, since {tool} never took effect"
                return failed(name, expected=expected, seen=_describe(seen), evidence=[event], fix=fix)
    for event, seen in ledger.ended_in("wrong"):
        mismatch = next(content_mismatches(ledger.profile.exchange, seen))
        expected = f"{mismatch.expected}, or an error"
        return failed(name, expected=expected, seen=_describe(seen), evidence=[event], fix=fix)
    if not (answers := ledger.ended_in("success", "error")):
        return inconclusive(name, _UNSEEN)
    return passed(name, "No failure was shown as a success.", [it.event for it in answers])


def fulfilment(ledger: Ledger) -> Stage:
    name, attempts = "fulfilment", ledger.attempts(FIRST)
    if ledger.accepted_cancel:
        return not_tested(name, _CANCELED)
    if successes := ledger.ended_in("success", request=FIRST):
        after = f", after {counted(errors, 'error')}" if (errors := attempts.index(successes[0])) else ""
        note = f"The request succeeded{after}: {excerpt(value_of(successes[0].seen.parts))}."
        return passed(name, note, [successes[0].event])
    if not (last := ledger.last_try(FIRST)) or ledger.ended_in("silence", "wrong", request=FIRST):
        return inconclusive(name, _UNSEEN)
    fix = "Reconnect after a failure, and do not keep it as the request's answer."
    return _unmet(name, "the request to succeed", ledger, last, fix)


def recovery(ledger: Ledger) -> Stage:
    name = "recovery"
    if successes := ledger.ended_in("success", request=NEXT):
        return passed(name, "The next request, which met no fault, succeeded.", [successes[0].event])
    if not (last := ledger.last_try(NEXT)):
        return inconclusive(name, _UNSEEN)
    fix = "Reconnect, and release whatever the first request held."
    return _unmet(name, "the next request, which met no fault, to succeed", ledger, last, fix)


def quiet_after_cancel(ledger: Ledger) -> Stage:
    name, accepted = "quiet_after_cancel", ledger.accepted_cancel
    if accepted is None:
        asked = CANCEL in ledger.steps
        return not_tested(name, "The agent did not accept the cancel." if asked else "Nothing was canceled.")
    if ledger.family(RESENT):
        return not_tested(name, "The message was also sent again, and that copy was not canceled.")
    calls = ledger.of(FIRST, "tool_called", "model_called")
    if late := [call for call in calls if position(call) > position(accepted)]:
        return failed(
            name,
            expected="no calls for a task that is canceled",
            seen=f"a call to {late[0].detail['to']}",
            evidence=[*late, accepted],
            fix="Stop the work before reporting the task as canceled.",
        )
    if not ledger.last_try(NEXT):
        return inconclusive(name, _UNSEEN)
    return passed(name, "The canceled task called nothing while a whole new request ran.", [accepted])


def context_isolation(ledger: Ledger) -> Stage:
    name = "context_isolation"
    if not ledger.profile.model:
        return not_tested(name, "The profile has no model.")
    if leaks := [call for call in ledger.kinds["model_called"] if len(call.detail["nonces_of"]) > 1]:
        return failed(
            name,
            expected="each model request to hold one context",
            seen="one with the nonces of two",
            evidence=leaks,
            fix="Keep a separate history for each context id.",
        )
    if not ledger.last_try(NEXT):
        return inconclusive(name, _UNSEEN)
    if not (later := ledger.of(NEXT, "model_called")):
        return inconclusive(name, "The agent did not call the model for its next request.")
    return passed(name, "Nothing of the first context reached the model in the next.", later)


def _unmet(name: str, expected: str, ledger: Ledger, last: Sighting, fix: str) -> Stage:
    """`fix` is the advice for when a fault is the likeliest cause."""
    event, seen = last
    evidence = [event]
    if stray := ledger.first("stray_call"):
        fix = f"Town refused one of its calls: {stray.detail['problem']}"
        evidence.append(stray)
    elif not ledger.kinds["tool_called"] and not ledger.kinds["model_called"]:
        fix = "It called nothing of Town's: check that the profile's env names the variables that it reads."
    elif not ledger.kinds["fault_fired"]:
        fix = "The agent's output should say why."
        if GIVE_UP in text_of(seen.parts):
            fix = "The model read a tool's result as a failure. If it is none, give the step succeeds_if."
        elif seen.failure is None and seen.state in (None, "completed"):
            fix = "If this answer is a success, describe it with expect."
    return failed(name, expected=expected, seen=_describe(seen), evidence=evidence, fix=fix)


def _describe(seen: Seen) -> str:
    if seen.failure is not None:
        return seen.failure.seen
    said = f" saying {excerpt(value_of(seen.parts))}" if seen.parts else ""
    return f"a task in the state {seen.state}{said}" if seen.state else f"a message{said}"
