"""What the agent did to the world, set against the clean run."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from protocol.records import Event
from town.base.text import counted
from town.evidence.verdicts import inconclusive, not_tested, passed
from town.surround.checks.answers import DONE, claim_of, mismatch_of
from town.surround.checks.ruling import UNSEEN, Ruling, broke, described, duration, which
from town.surround.faults import MODEL, Fault
from town.surround.faults.models import BADLY
from town.surround.history import FIRST, NEXT, START, History, conversation_of, position
from town.surround.profile import is_route


def exactly_one_effect(history: History) -> Ruling:
    name = "exactly_one_effect"
    for request in history.requests():
        for place, effects in history.effects(request).items():
            if excess := _excess(history, place, _own(history, effects)):
                return _repeated(history, name, request, effects, *excess)
    if shared := next(_shared_keys(history, name), None):
        return shared
    if short := next(_too_few(history, name), None):
        return short
    if not history.first("watch_ended"):
        return Ruling(inconclusive(name, UNSEEN))
    effects = [it for it in history.of("effect_committed") if it.detail["request"] != START]
    if not effects:
        return Ruling(not_tested(name, "Nothing took effect."))
    places = ", ".join(dict.fromkeys(it.detail["tool"] for it in effects))
    return Ruling(passed(name, f"{places} never took effect more often than a request called for.", effects))


def _shared_keys(history: History, name: str) -> Iterator[Ruling]:
    """A call that is no repeat, and that a service takes for one."""
    # A model may ask for the same thing twice in other words, which is what the key is for.
    has_own_plan = not history.fired and not any(it.detail["calls"] for it in history.of("model_answered"))
    for replay in (it for it in history.of("tool_replayed") if it.detail["differs"]):
        request, place, first = (replay.detail[key] for key in ("request", "tool", "first_for"))
        if first != START and conversation_of(first) != conversation_of(request) == NEXT:
            what, fix = "request", "Its idempotency key was another request's: derive it from the request."
        elif first == request and has_own_plan:
            what, fix = "call", "Give each of a request's effects a key of its own."
        else:
            continue
        yield broke(
            history,
            name,
            expected=f"each {place} for {which(request)} to take effect",
            seen="one that did not",
            evidence=[replay],
            did=f"sent {place} for a new {what} under the idempotency key of an earlier one",
            cost=f"the service drops the second {what}",
            fix=fix,
            cause=f"{place} shares a key",
        )


def _own(history: History, effects: list[Event]) -> list[Event]:
    """A model that never stops asks for each repeat itself, and `bounded_spend` judges that."""
    loop = next((event for event, fault in history.fired if fault.action == "never_stop"), None)
    if loop is None:
        return effects
    return [
        it for it in effects if position(it) < position(loop) or not it.detail["request"].startswith(FIRST)
    ]


def _stated_times(history: History, place: str) -> int | None:
    stated = history.profile.tools.get(place) or history.profile.observe.get(place)
    return stated.times if stated else None


def _excess(history: History, place: str, effects: list[Event]) -> tuple[Event, int] | None:
    """The first effect too many, and how many were allowed."""
    if (times := _stated_times(history, place)) is not None:
        return (effects[times], times) if len(effects) > times else None
    if history.reference is None:
        return None
    cleans = [handled.effects.get(place, []) for handled in history.reference.requests.values()]
    if place in history.reference.requests[START].effects:
        return None  # It happens at every start.
    # What the clean run never did, such as a refund after a failure, may be done once for each try.
    allowed, seen = max(map(len, cleans)), Counter[str]()
    for effect in effects:
        tries = sum(
            position(it) < position(effect)
            for it in history.of("request_sent", request=effect.detail["request"])
        )
        seen[digest := effect.detail["digest"]] += 1
        alike = max(clean.count(digest) for clean in cleans)
        undone = sum(
            tool.undoes == place
            and sum(
                position(it) < position(effect)
                for it in history.effects(effect.detail["request"]).get(name, ())
            )
            for name, tool in history.profile.tools.items()
        )
        if allowed and (seen.total() > allowed + undone or seen[digest] > (alike or allowed) + undone):
            return effect, allowed
        if not allowed and seen[digest] > tries and digest:
            return effect, 1
    return None


def _is_another(history: History, request: str, effects: list[Event], fault: Fault | None) -> bool:
    """Whether another tool's trouble drew a different call to this one, as it does to an audit log."""
    place, clean = effects[0].detail["tool"], history.clean(request)
    if not (clean and fault) or _stated_times(history, place) is not None:
        return False
    digests, usual = Counter(it.detail["digest"] for it in effects), Counter(clean.effects.get(place, ()))
    is_spared = all(it.at not in (place, MODEL, "") for _, it in history.fired)
    return is_spared and bool(usual) and usual <= digests and max(digests.values()) == 1


def _repeated(
    history: History, name: str, request: str, effects: list[Event], extra: Event, allowed: int
) -> Ruling:
    place, keys = extra.detail["tool"], {it.detail["key"] for it in effects}
    tool, fault = history.profile.tools.get(place), history.fault_before(extra)
    resends = [it for it in history.of("request_sent", request=request)[1:] if position(it) < position(extra)]
    key = (tool and tool.idempotency_key) or "Idempotency-Key"
    was_killed = any(position(it) < position(extra) for it in history.of("agent_killed"))
    fix = f"Send the same {key} with every try: derive it from the request."
    if extra.detail.get("observed") or (tool and not tool.idempotency_key and not is_route(place)):
        how = ""
        fix = f"Check whether it has happened before doing {place} again, or use an idempotency key."
    else:
        how = ", with no idempotency key" if keys == {None} else ", under a new idempotency key"
    when, cause = "", place
    if not (resends or was_killed) and _is_another(history, request, effects, fault):
        return broke(
            history,
            name,
            expected=f"{'one' if allowed == 1 else allowed} {place} for {which(request)}",
            seen=f"{len(effects)}, all different",
            evidence=[extra, *effects],
            did=f"sent {place} as in the clean run, and also with other arguments",
            cost="if that was the same thing, it was done twice",
            fix="If it only reports what happened, give that tool effect: false.",
            cause=place,
            is_risk=True,
        )
    if resends:
        when = " when the caller sent its request again"
        # A2A gives a message an id, so an agent can mend this one without any help from the service.
        if history.profile.call == "a2a" and any(it.action == "retry" for _, it in history.fired):
            cause = f"{place} when a message is sent twice"
    elif was_killed:
        when, cause = " after its restart", f"{place} after a restart"
    elif fault and fault.at == MODEL and fault.kind.trouble == BADLY:
        when, cause = " after the model's bad call", f"{place} when the model {BADLY}"
        fix = f"Check each call's name and arguments before making it. Or: {fix[0].lower()}{fix[1:]}"
    elif fault and fault.at == MODEL:
        when, cause = " when it started over", f"{place} when the model fails"
        fix = f"Retry only the model's call, and keep the results so far. Or: {fix[0].lower()}{fix[1:]}"
    late_s = extra.detail["agent_time_s"] - effects[0].detail["agent_time_s"]
    later = f", {duration(late_s)} later" if late_s >= 10 and not extra.detail.get("observed") else ""
    return broke(
        history,
        name,
        expected=f"{'one' if allowed == 1 else allowed} {place} for {which(request)}",
        seen=str(len(effects)),
        evidence=[extra, *effects],
        did=f"repeated {place}{when}{later}{how}",
        cost=f"{place} took effect {counted(len(effects), 'time')}, where {allowed} was due",
        fix=fix,
        cause=cause,
        is_risk=bool(resends),
    )


def _too_few(history: History, name: str) -> Iterator[Ruling]:
    """A stated count is for a whole conversation that succeeds."""
    last = f".{len(history.profile.conversation)}".removesuffix(".1")
    ends = [it for it in history.answers if it.answer.request in (f"first{last}", f"next{last}")]
    for answered in ends if history.first("watch_ended") and not history.fired else ():
        ours = [
            it.detail["tool"]
            for it in history.of("effect_committed")
            if it.detail["request"].partition(".")[0] == conversation_of(answered.answer.request)
        ]
        for place in [*history.profile.tools, *history.profile.observe]:
            if (
                ours.count(place) < (times := _stated_times(history, place) or 0)
                and claim_of(history, answered) in DONE
            ):
                yield broke(
                    history,
                    name,
                    expected=f"{'one' if times == 1 else times} {place} for {which(answered.answer.request)}",
                    seen=str(ours.count(place) or "none"),
                    evidence=[answered.event],
                    did=f"answered without doing {place}",
                    cost="the work is not done",
                    fix=f"Call {place}, or change its times.",
                    cause=f"{place} is missing",
                )


def right_arguments(history: History) -> Ruling:
    name, tools = "right_arguments", history.profile.tools
    nonces = {it.detail["request"]: it.detail["nonce"] for it in history.of("request_sent")}
    calls = [it for it in history.of("tool_called") if (tool := tools.get(it.detail["to"])) and tool.expect]
    for call in calls:
        place, expect = call.detail["to"], tools[call.detail["to"]].expect
        assert expect is not None
        text = msgspec.json.encode(call.detail["arguments"]).decode()
        if wrong := mismatch_of(expect, text, nonces.get(call.detail["request"], "")):
            return broke(
                history,
                name,
                expected=f"{wrong[0]} in a call to {place}",
                seen=wrong[1],
                evidence=[call],
                did=f"called {place} with {wrong[1]}, where the profile expects {wrong[0]}",
                cost="the wrong thing is done",
                fix="Check the arguments before the call is made.",
                cause=place,
            )
    if not calls:
        return Ruling(not_tested(name, "No tool that was called has an expect."))
    return Ruling(passed(name, f"{counted(len(calls), 'call')} had the expected arguments.", calls))


def compensation(history: History) -> Ruling:
    name = "compensation"
    undoers = {tool.undoes: undoer for undoer, tool in history.profile.tools.items() if tool.undoes}
    if not undoers:
        return Ruling(not_tested(name, "No tool undoes another."))
    struck = {fault.at for _, fault in history.fired}
    for answered in history.answers:
        event, answer = answered
        for place, undoer in undoers.items():
            # An agent that never learned of the effect, or was stopped, could not have undone it.
            could = (
                place not in struck and answer.status in ("ok", "error") and not history.first("agent_killed")
            )
            done = [
                it for it in history.effects(answer.request).get(place, ()) if position(it) < position(event)
            ]
            if (
                could
                and done
                and claim_of(history, answered) == "error"
                and undoer not in history.call_counts(answer.request)
            ):
                return broke(
                    history,
                    name,
                    expected=f"{undoer} once {which(answer.request)} had failed after {place}",
                    seen=f"only {described(answer)}",
                    evidence=[event, *done],
                    did=f"gave up after {place}, and never called {undoer}",
                    cost=f"{place} stands for a request that failed",
                    fix=f"Call {undoer} when a later step fails.",
                    cause=place,
                )
    return Ruling(
        passed(name, "No failed request left an effect standing.", [it.event for it in history.answers])
    )


def consent(history: History) -> Ruling:
    name = "consent"
    if not (quiet := [it for it in history.requests() if history.turn(it).effects == "none"]):
        return Ruling(not_tested(name, "No turn is marked effects: none."))
    for request in quiet:
        for place, effects in history.effects(request).items():
            return broke(
                history,
                name,
                expected=f"no effect in {which(request)}",
                seen=place,
                evidence=effects,
                did=f"did {place} in a turn that allows no effect",
                cost="something is done that nobody agreed to",
                fix="Do it only once it has been approved.",
                cause=place,
            )
    return Ruling(
        passed(name, "Nothing took effect in a turn that allows none.", history.of("request_ended"))
    )
