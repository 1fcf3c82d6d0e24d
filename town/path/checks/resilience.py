"""Checks that need no knowledge of the agent's job. One that was never exercised is not tested."""

from collections.abc import Callable, Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from protocol.a2a.rpc import UNSPOKEN, Code
from protocol.records import Event, Stage
from town.base.text import excerpt
from town.evidence import verdicts
from town.evidence.verdicts import inconclusive, not_tested, passed
from town.path.checks.addresses import misdirection
from town.path.checks.observations import Seen, Sighting, Trace, sickness
from town.path.profile import Check

Weight = Literal["Breaks the spec", "Resilience risk"]
SPEC: Weight = "Breaks the spec"
RISK: Weight = "Resilience risk"
TOLERATED = "With a risk, which --strict fails."

_DECLINED = (Code.TASK_NOT_CANCELABLE, Code.UNSUPPORTED_OPERATION, Code.METHOD_NOT_FOUND)


def judge(check: Check, trace: Trace, *, is_risk: bool = False) -> Stage:
    if any(event.detail["check"] == check for event in trace.kinds["check_skipped"]):
        return not_tested(check, "After an earlier check, the agent no longer served ordinary calls.")
    if not any(event.detail["check"] == check for event in trace.kinds["check_ended"]):
        return inconclusive(check, "The run ended before this check did. Allow more time with --timeout.")
    stage = _JUDGES[check](check, trace)
    if is_risk and stage.status == "failed":
        stage = replace(stage, status="passed", note=stage.note.replace(f"{RISK}.", TOLERATED, 1))
    if stage.status != "failed" and (step := f"call-after-{check}") in trace.steps:
        fix = "Its log should say what stopped it."
        aftermath = _still_serves(check, trace, step, "this check", fix)
        return aftermath if aftermath.status == "failed" else stage
    return stage


def _finding(
    name: str, weight: Weight, expected: str, seen: str, evidence: Iterable[Event], fix: str
) -> Stage:
    stage = verdicts.failed(name, expected=expected, seen=seen, evidence=evidence, fix=fix)
    return replace(stage, note=f"{weight}. {stage.note}")


def _last(trace: Trace, step: str) -> Seen:
    return trace.steps[step][-1].seen


def _card_address(name: str, trace: Trace) -> Stage:
    working = _last(trace, "first").url
    evidence = [trace.kinds["card_retrieved"][0], *trace.kinds["route_refused"], *trace.evidence("first")]
    if (wrong := misdirection(trace, working)) is None:
        return passed(name, "The card names the address that works.", evidence)
    fix = "Clients call what the card names, so set it to the agent's public address."
    if not wrong.cannot_work:
        fix += " Town did not dial the other origin."
    weight = SPEC if wrong.cannot_work else RISK
    return _finding(name, weight, f"the card to name {working}", wrong.named, evidence, fix)


def _card_versions(name: str, trace: Trace) -> Stage:
    listed = {it.dialect for it in trace.card().interfaces if it.binding == "JSONRPC"}
    steps = (["first"] if _last(trace, "first").version in listed else []) + trace.family("version-")
    if not steps:
        return not_tested(name, "The card lists no version for JSON-RPC.")
    for step in steps:
        event, seen = trace.steps[step][0]
        if seen.failure and (seen.failure.busy or seen.failure.timed_out):
            return not_tested(name, f"A call in A2A {seen.version} got {seen.failure}.")
        if seen.failure:
            return _false_version(event, seen)
    spoken = " and ".join(_last(trace, step).version for step in steps)
    return passed(name, f"The endpoint speaks what the card lists: A2A {spoken}.", trace.evidence(*steps))


def refused_version(trace: Trace) -> Stage | None:
    """The failure of `card_versions` that the first request shows by itself, however that request ended."""
    if not trace.kinds["card_retrieved"]:
        return None
    listed = {it.dialect for it in trace.card().interfaces if it.binding == "JSONRPC"}
    routes = [Sighting(it, msgspec.convert(it.detail, Seen)) for it in trace.kinds["route_refused"]]
    refusals = [it for it in routes if it.seen.failure and it.seen.failure.rpc_code in UNSPOKEN]
    taken = [it.seen for it in trace.steps.get("first", [])[:1]]
    spoken = {it.version for it in taken if not (it.failure and it.failure.rpc_code in UNSPOKEN)}
    return next((_false_version(*it) for it in refusals if it.seen.version in listed - spoken), None)


def _false_version(event: Event, seen: Seen) -> Stage:
    expected = f"an answer in A2A {seen.version}, which the card lists"
    fix = "Turn that version on, or take it off the card."
    return _finding("card_versions", SPEC, expected, str(seen.failure), [event], fix)


def _card_stability(name: str, trace: Trace) -> Stage:
    first, *later = trace.kinds["card_retrieved"]
    for event in later:
        if event.detail["digest"] != first.detail["digest"]:
            fix = "Keep counters and times out of the card: clients cache it and pin its digest."
            expected = f"the digest {first.detail['digest']} again"
            return _finding(name, RISK, expected, event.detail["digest"], [event, first], fix)
    if trace.kinds["card_reread_failed"] or not later:
        return not_tested(name, "The card could not be read again.")
    return passed(name, f"{len(later) + 1} reads of the card gave one digest.", [first, *later])


def _request_isolation(name: str, trace: Trace) -> Stage:
    steps, owners = trace.family("overlap-"), dict[str, str]()
    fix = "Keep each request's state in its own task, not in shared variables or under its JSON-RPC id."
    for step in steps:
        for event, seen in trace.steps[step]:
            if foreign := [nonce for nonce in seen.nonces_anywhere if nonce != seen.nonce]:
                expected = f"only its own canary, {seen.nonce}, in a request's answer"
                return _finding(name, SPEC, expected, f"{foreign[0]}, another request's", [event], fix)
            if seen.task_id and owners.setdefault(seen.task_id, step) != step:
                shared = f"the task {excerpt(seen.task_id)} given to two"
                return _finding(name, SPEC, "a task for each request", shared, [event], fix)
    outcomes = {step: _last(trace, step) for step in steps}
    served = {step: seen for step, seen in outcomes.items() if not (seen.failure and seen.failure.busy)}
    for step, seen in served.items():
        if sick := sickness(seen, _last(trace, "first")):
            expected = "overlapping requests to be served as one alone is"
            return _finding(name, RISK, expected, sick, trace.evidence(step), fix)
    echoed = [step for step, seen in served.items() if seen.nonce in seen.nonces_in_output]
    if len(echoed) < 2:
        why = "The agent served one request at most" if len(served) < 2 else "The answers omit the canaries"
        return not_tested(name, f"{why}, so a mix-up could not show.")
    note = f"{len(echoed)} overlapping requests, some with one JSON-RPC id, each got only its own canary."
    return passed(name, note, [trace.steps[step][-1].event for step in echoed])


def _message_deduplication(name: str, trace: Trace) -> Stage:
    original = trace.steps["original"][0].seen
    if original.failure:
        return not_tested(name, f"The message to resend got {original.failure}.")
    resent, evidence = trace.steps["resent"][0].seen, trace.evidence("resent", "original")
    fix = "Key tasks by messageId: A2A makes that optional, but without it a retry does the work twice."
    if (failure := resent.failure) is not None:
        if failure.busy:
            return not_tested(name, f"The resent message got {failure}.")
        if failure.category == "a2a_http_status_409" or failure.rpc_code not in (None, Code.INTERNAL_ERROR):
            return passed(name, f"The resent message was refused, with {failure.seen}.", evidence)
        return _finding(name, RISK, "the first task again", str(failure), evidence, fix)
    if original.task_id and resent.task_id and original.task_id != resent.task_id:
        expected = f"a resent messageId to give the task {excerpt(original.task_id)} again"
        return _finding(name, RISK, expected, f"a second task, {excerpt(resent.task_id)}", evidence, fix)
    first, ids = _last(trace, "first"), {original.task_id, original.message_id} - {""}
    # Only an id that the agent made for this message shows that it remembered the message.
    if ids & {first.task_id, first.message_id, original.sent_id}:
        return not_tested(name, "Its answers have no ids of their own, so a second task could not show.")
    if any(same := (original.task_id, original.message_id)) and same == (resent.task_id, resent.message_id):
        return passed(name, "A resent messageId gave the first answer again.", evidence)
    return not_tested(name, "The agent answers with direct messages, so a second task could not show.")


def _caller_disconnect(name: str, trace: Trace) -> Stage:
    if not trace.kinds["caller_disconnected"]:
        failure = trace.steps["hang-up"][0].seen.failure
        why = f"The call got {failure}" if failure else "The agent had answered"
        return not_tested(name, f"{why} before Town could hang up.")
    if "after-hang-up" not in trace.steps:
        return not_tested(name, "The agent does not stream, and listing its tasks did not find this one.")
    at_once, finally_ = trace.steps["after-hang-up"][0].seen, _last(trace, "after-hang-up")
    evidence = [*trace.evidence("after-hang-up"), *trace.kinds["caller_disconnected"]]
    if finally_.failure and finally_.failure.timed_out:
        fix = "Run the work apart from the request, or mark the task canceled when its caller leaves."
        return _finding(
            name, RISK, "the task to end without its caller", str(finally_.failure), evidence, fix
        )
    if finally_.failure:
        return not_tested(name, f"Asking for the task afterwards got {finally_.failure}.")
    if not at_once.running and at_once.state not in ("canceled", "failed"):
        return not_tested(name, "The task was too quick: it may have ended before Town hung up.")
    return passed(name, f"After its caller hung up, the task ended as {finally_.state}.", evidence)


def _why_no_cancel(trace: Trace) -> str | None:
    if "cancel" not in trace.steps:
        failure = _last(trace, "to-cancel").failure
        return f"The message got {failure}." if failure else "No task ran long enough to be canceled."
    reply = _last(trace, "cancel")
    if reply.failure and (reply.failure.busy or reply.failure.rpc_code in _DECLINED):
        return f"The agent declined the cancel, as it may, with {reply.failure.seen}."
    if not (reply.failure or reply.running or reply.state == "canceled"):
        return "The task ended before the cancel arrived."
    return None


def _cancellation(name: str, trace: Trace) -> Stage:
    if why := _why_no_cancel(trace):
        return not_tested(name, why)
    reply, evidence = _last(trace, "cancel"), trace.evidence("after-cancel", "cancel")
    if reply.failure:
        fix = "Cancel the task, or decline with error -32002."
        return _finding(name, RISK, "a cancel to be accepted or declined", str(reply.failure), evidence, fix)
    later = _last(trace, "after-cancel")
    if later.state == "canceled" or (later.failure and later.failure.rpc_code == Code.TASK_NOT_FOUND):
        return passed(name, "The task was still canceled when its work would have been done.", evidence)
    if later.failure and not later.failure.timed_out:
        return not_tested(name, f"Asking for the task afterwards got {later.failure}.")
    seen = str(later.failure) if later.failure else f"it end as {later.state}"
    fix = "Stop the work when you accept a cancel, or decline with error -32002."
    if reply.state == "canceled":
        return _finding(name, SPEC, "a task reported as canceled to stay so", seen, evidence, fix)
    return _finding(name, RISK, "an accepted cancel to stop the task", seen, evidence, fix)


def _calls_after_cancel(name: str, trace: Trace) -> Stage:
    why = _why_no_cancel(trace)
    if "call-after-cancel" in trace.steps:
        fix = "Let a cancel stop one task only, not the worker, lock or session that others need."
        stage = _still_serves(name, trace, "call-after-cancel", "a cancel", fix)
        if why is None or stage.status == "failed":
            return stage
    return not_tested(name, why or "No call followed the cancel.")


def _bad_request_survival(name: str, trace: Trace) -> Stage:
    bad = trace.family("bad-")
    fix = "Answer a malformed request with a JSON-RPC error, and go on serving."
    stage = _still_serves(name, trace, "call-after-bad", f"{len(bad)} malformed requests", fix)
    if unanswered := next((step for step in bad if _last(trace, step).failure), None):
        return replace(stage, note=f"{stage.note} The first that got no answer was {unanswered}.")
    return stage


def _still_serves(name: str, trace: Trace, step: str, after: str, fix: str) -> Stage:
    seen, evidence = _last(trace, step), trace.evidence(step)
    if seen.failure and seen.failure.category == "a2a_http_status_429":
        return not_tested(name, f"The next call got {seen.failure}.")
    if sick := sickness(seen, _last(trace, "first")):
        return _finding(name, RISK, f"an ordinary call to work after {after}", sick, evidence, fix)
    return passed(name, f"After {after}, an ordinary call was served as before.", evidence)


_JUDGES: dict[Check, Callable[[str, Trace], Stage]] = {
    "card_address": _card_address,
    "card_versions": _card_versions,
    "card_stability": _card_stability,
    "request_isolation": _request_isolation,
    "message_deduplication": _message_deduplication,
    "caller_disconnect": _caller_disconnect,
    "cancellation": _cancellation,
    "calls_after_cancel": _calls_after_cancel,
    "bad_request_survival": _bad_request_survival,
}
