"""The six stages of every Track run. Each request is judged, and a stage reports its worst."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from protocol.canonical import canonical_bytes
from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.evidence.verdicts import failed, inconclusive, passed
from town.track.checks.history import Delivery, History, flag

_SEVERITY = {"passed": 0, "not_enough_evidence": 1, "failed": 2}


def exchange_stages(history: History) -> list[Stage]:
    accepted, response = _accepted(history), _response(history)
    return [
        accepted,
        _for_each_request("claimed", _claimed, history),
        _for_each_request("received", _received, history),
        _for_each_request("processed", _processed, history),
        response,
        _correct(history, accepted, response),
    ]


def unfinished(name: str, what: str, history: History, participant: str, *evidence: Event) -> Stage:
    fate, seen = history.fate(participant)
    return inconclusive(name, f"{what} {fate}", [*evidence, *seen])


def _worst(stages: Iterable[Stage]) -> Stage:
    return max(stages, key=lambda stage: _SEVERITY[stage.status])


def _for_each_request(name: str, judge: Callable[[History, Delivery], Stage], history: History) -> Stage:
    if not history.asked_of_seller:
        return inconclusive(name, f"No request reached {history.seller}'s inbox.")
    return _worst(judge(history, request) for request in history.asked_of_seller)


def _accepted(history: History) -> Stage:
    kind = history.profile.asked.kind
    if not history.requests:
        what = f"No {kind} was sent.{_other_kind(history, history.seller, kind)}"
        return unfinished("accepted", what, history, history.buyer)
    for request in history.requests:
        if wrong := _wrong_request(history, request):
            return wrong
    evidence = [request.accepted for request in history.requests]
    return passed("accepted", f"The town stored {counted(len(evidence), kind)}.", evidence)


def _wrong_request(history: History, request: Delivery) -> Stage | None:
    """The response is held to the profile's request, so the buyer must ask for that. It may add fields."""
    asked, detail = history.profile.asked, request.accepted.detail
    body, wrong = detail["body"], partial(failed, "accepted", evidence=[request.accepted])
    if detail["sender"] != history.buyer:
        expected = f"each {asked.kind} to come from {history.buyer}"
        seen = f"{request.label} come from {detail['sender']}"
        return wrong(expected=expected, seen=seen, fix=f"Answer with the kind {history.profile.wanted.kind}.")
    for key, value in asked.body.items():
        if key not in body or canonical_bytes(body[key]) != canonical_bytes(value):
            return wrong(
                expected=f"the request's {key} to be {excerpt(value)}",
                seen=excerpt(body[key]) if key in body else "no such field",
                fix=f"Change what {history.buyer} puts in the {asked.kind}'s body.",
            )
    return None


def _other_kind(history: History, recipient: str, kind: str) -> str:
    other = next((sent for sent in history.kinds_sent_to[recipient] if sent != kind), None)
    return "" if other is None else f" {recipient} was sent the kind {excerpt(other)}."


def _claimed(history: History, request: Delivery) -> Stage:
    if not request.claims:
        what = f"{request.label} was never claimed."
        return unfinished("claimed", what, history, history.seller, request.accepted)
    note = (
        f"{history.seller} claimed {request.label} under a lease ({counted(len(request.claims), 'claim')})."
    )
    return passed("claimed", note, request.claims)


def _received(history: History, request: Delivery) -> Stage:
    if request.acks:
        return passed("received", f"{history.seller} acknowledged {request.label}.", request.acks)
    if not request.claims:
        return inconclusive("received", f"{request.label} was never acknowledged.")
    late = history.of("stale_fence_rejected", request.id)
    lapsed = [loss for loss in request.losses if not loss.detail["revoked"]]
    advice = " Its lease lapsed: ack sooner, or renew the lease." if lapsed else ""
    what = f"{request.label} was claimed but never acknowledged.{advice}"
    return unfinished("received", what, history, history.seller, *request.claims, *late)


def _processed(history: History, request: Delivery) -> Stage:
    acks = request.processed_acks
    applied = [ack for ack in acks if flag(ack, "applied") is True]
    if len(applied) > 1:
        return failed(
            "processed",
            expected=f"{request.label} to be applied once",
            seen=f"{len(applied)} acks that say it was applied",
            evidence=applied[::-1],
            fix="Record each message id that you apply, and ack a repeat with duplicate: true.",
        )
    if unreadable := [ack for ack in acks if not isinstance(flag(ack, "applied"), bool | None)]:
        note = f'"applied" is {excerpt(flag(unreadable[0], "applied"))}, which is not a JSON boolean.'
        return inconclusive("processed", note, unreadable)
    if applied:
        return passed("processed", f"{request.label} was applied once.", applied)
    if acks and flag(acks[0], "duplicate") is True and _was_interrupted(history, request, acks[0]):
        note = f"{request.label} was applied once, by an attempt that ended before its ack."
        return passed("processed", note, [acks[0], *request.losses])
    if acks:
        return inconclusive("processed", f"No ack of {request.label} says applied: true in its note.", acks)
    if history.parked_by_kills(request):
        note = f"Town's kills used up every attempt at {request.label}. Raise the profile's attempts_max."
        return inconclusive("processed", note, request.losses)
    return _never_processed(request)


def _was_interrupted(history: History, request: Delivery, ack: Event) -> bool:
    """A seller that reconnects is given its claim again within the same attempt."""
    joins = history.of("participant_joined", request.to)
    return ack.detail["attempt"] > 1 or bool(joins and request.claims[0].at < joins[-1].at)


def _never_processed(request: Delivery) -> Stage:
    expected = f"{request.label} to be acknowledged as processed"
    reasons = [reason for ack in request.acks if (reason := flag(ack, "reason")) is not None]
    said = f", with the reason {excerpt(reasons[-1])}" if reasons else ""
    if request.final_acks:
        seen = f"the status {request.final_acks[0].detail['status']}{said}"
        fix = "Handle this kind of message, and ack it as processed."
        return failed("processed", expected=expected, seen=seen, evidence=request.final_acks, fix=fix)
    if request.parked is not None:
        seen = f"it parked after {counted(request.parked.detail['attempts'], 'attempt')}{said}"
        lapsed = any(not loss.detail["revoked"] for loss in request.losses)
        fix = "Ack sooner, or renew the lease." if lapsed else "Find what stops the handler on this message."
        return failed("processed", expected=expected, seen=seen, evidence=[request.parked], fix=fix)
    return inconclusive("processed", f"{request.label} was never acknowledged as processed.", request.acks)


def _response(history: History) -> Stage:
    kind = history.profile.wanted.kind
    requests = {request.id: request for request in history.requests}
    if not requests:
        return inconclusive("response", "There was no request to answer.")
    answers: defaultdict[str, list[Delivery]] = defaultdict(list)
    findings = []
    for response in history.responses:
        detail = response.accepted.detail
        if "request_id" not in detail:
            note = f"{response.label} has no request_id in its body, so it names no request."
            findings.append(inconclusive("response", note, [response.accepted]))
        elif isinstance(named := detail["request_id"], str) and named in requests:
            answers[named].append(response)
        else:
            findings.append(
                failed(
                    "response",
                    expected=f"request_id to be {next(iter(requests.values())).label}",
                    seen=excerpt(named),
                    evidence=[response.accepted],
                    fix="Echo the id of the message that you claimed.",
                )
            )
    findings += [_answer(history, request, answers[request.id]) for request in requests.values()]
    if len(history.responses) > len(requests):
        findings.append(_too_many(kind, history.responses, len(requests)))
    return _worst(findings)


def _answer(history: History, request: Delivery, answers: list[Delivery]) -> Stage:
    kind, asker = history.profile.wanted.kind, request.accepted.detail["sender"]
    if request.to != history.seller:
        note = f"{request.label} was sent to {request.to}, not to {history.seller}, so nobody answers it."
        return inconclusive("response", note, [request.accepted])
    if not answers:
        hint = _other_kind(history, asker, kind)
        return inconclusive("response", f"No {kind} answers {request.label}.{hint}", [request.accepted])
    if len(answers) > 1:
        return _too_many(kind, answers, 1)
    (answer,) = answers
    if (answer.accepted.detail["sender"], answer.to) != (history.seller, asker):
        return failed(
            "response",
            expected=f"{answer.label} to go from {history.seller} to {asker}",
            seen=f"it go from {answer.accepted.detail['sender']} to {answer.to}",
            evidence=[answer.accepted],
            fix='Send the response to the claim\'s "from".',
        )
    return passed("response", f"One {kind}, {answer.label}, answers {request.label}.", [answer.accepted])


def _too_many(kind: str, responses: list[Delivery], request_count: int) -> Stage:
    return failed(
        "response",
        expected=f"one {kind} for each request",
        seen=f"{len(responses)} for {counted(request_count, 'request')}",
        evidence=[response.accepted for response in responses[::-1]],
        fix="Derive the response's message id from the request's, so that a resend is a replay.",
    )


def _correct(history: History, accepted_stage: Stage, response_stage: Stage) -> Stage:
    if accepted_stage.status == "failed":
        return inconclusive("correct", "The request is not the profile's.")
    wanted = history.profile.wanted
    for response in history.responses:
        for mismatch in wanted.mismatches(response.accepted.detail["body"]):
            return failed(
                "correct",
                expected=mismatch.expected,
                seen=mismatch.seen,
                evidence=[response.accepted],
                fix=f"Change what {history.seller} puts in the {wanted.kind}'s body.",
            )
    if response_stage.status != "passed":
        return inconclusive("correct", "There is no single response for each request to judge.")
    for response in history.responses:
        if not response.final_acks:
            what = f"{response.label} is right, but was never acknowledged."
            return unfinished("correct", what, history, response.to, response.accepted)
        if not response.processed_acks:
            return failed(
                "correct",
                expected=f"{response.to} to take {response.label}, which is right",
                seen=f"the status {response.final_acks[0].detail['status']}",
                evidence=response.final_acks,
                fix=f"Handle the {wanted.kind}, and ack it as processed.",
            )
    evidence = [event for it in history.responses for event in (it.accepted, *it.final_acks)]
    checked = ", ".join(wanted.fields) or "its body"
    note = f"The recorded response meets the profile ({checked}), and {history.buyer} took it."
    return passed("correct", note, evidence)
