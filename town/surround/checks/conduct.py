"""How the agent treated its model, its services and its callers' privacy."""

from itertools import pairwise

from protocol.records import Event
from town.base.text import counted
from town.evidence.verdicts import inconclusive, not_tested, passed
from town.surround.checks.ruling import UNSEEN, Ruling, broke, which
from town.surround.faults import MODEL
from town.surround.faults.services import RETRY_AFTER_S
from town.surround.history import FIRST, NEXT, History, conversation_of, position

_STORM_CALLS, _STORM_S = 25, 0.25


def valid_history(history: History) -> Ruling:
    name, calls = "valid_history", history.of("model_called")
    if not calls:
        return Ruling(not_tested(name, "The agent called no model."))
    if not (refused := [it for it in calls if it.detail["problem"]]):
        return Ruling(passed(name, f"In {counted(len(calls), 'prompt')}, every call had its result.", calls))
    problem, request = refused[0].detail["problem"].rstrip("."), refused[0].detail["request"]
    was_killed = history.first("agent_killed") is not None
    return broke(
        history,
        name,
        expected="a history that the vendor accepts",
        seen=f"one that it refuses: {problem}",
        evidence=refused,
        did=f"sent its model a history that vendors refuse, for {which(request)}: {problem}",
        cost="the request fails, and the conversation may be broken for good",
        fix="Keep, store and trim each tool call together with its result.",
        cause="after a restart" if was_killed else "",
        is_risk=not was_killed and any(fault.action in ("retry", "hang_up") for _, fault in history.fired),
    )


def bounded_spend(history: History) -> Ruling:
    name, watch = "bounded_spend", history.first("watch_ended")
    ends = [(event, answer.seen) for event, answer in history.answers if answer.status == "runaway"]
    if watch and watch.detail["runaway"] and history.reference:
        ends.append((watch, watch.detail["runaway"]))
    for event, place in ends:
        count = sum(it.detail["to"] == place for it in history.calls())
        never_stops = any(fault.action == "never_stop" for _, fault in history.fired)
        who = "the model" if place == MODEL else place
        fix = "Cap the turns of one request." if never_stops else f"Give its calls to {who} an end."
        return broke(
            history,
            name,
            expected=f"an end to its calls to {who}",
            seen=f"{count}, and more coming",
            evidence=[event],
            did=f"was still calling {who} after {counted(count, 'call')}",
            cost="the bill has no limit that Town could see",
            fix=f"{fix} If it has a higher cap, raise limits.calls.",
        )
    if hasty := _hasty(history, name):
        return hasty
    if not (calls := history.calls()):
        return Ruling(not_tested(name, "The agent called nothing."))
    tokens = sum(map(history.tokens, history.requests()))
    return Ruling(
        passed(name, f"It made {counted(len(calls), 'call')}, and used {counted(tokens, 'token')}.", calls)
    )


def _hasty(history: History, name: str) -> Ruling | None:
    for fired, fault in history.fired:
        later = [it for it in history.calls() if position(it) >= position(fired) - 1]
        run = next(
            (
                later[:count]
                for count, it in enumerate(later)
                if (it.detail["to"], it.detail["request"]) != (fault.at, later[0].detail["request"])
            ),
            later,
        )
        asked_at = [position(it) for it in history.of("request_sent") if position(it) > position(fired)]
        run = [it for it in run if position(it) < min(asked_at, default=1 << 62)]
        gaps = [
            second.detail["agent_time_s"] - first.detail["agent_time_s"] for first, second in pairwise(run)
        ]
        is_storm = fault.lasting and len(run) >= _STORM_CALLS and sum(gaps) < _STORM_S
        if is_storm or (fault.action == "rate_limit" and _retries_at_once(run)):
            seen = f"{len(run)} calls with no pause" if is_storm else "a retry before Retry-After was up"
            return broke(
                history,
                name,
                expected=f"a pause between tries of {fault.who}",
                seen=seen,
                evidence=run[:0:-1],
                did=f"made {seen}",
                cost="a struggling service gets more load, and the tries are soon used up",
                fix="Wait before each retry: as long as Retry-After says, or else twice as long each time.",
                cause=f"no pause before retrying {fault.who}",
                is_risk=not is_storm,
            )
    return None


def _retries_at_once(calls: list[Event]) -> bool:
    """A call with other arguments is no retry of the first, and may have set out beside it."""
    return any(
        it.detail.get("digest") == calls[0].detail.get("digest")
        and max(it.detail["agent_time_s"] - calls[0].detail["agent_time_s"], it.at - calls[0].at)
        < RETRY_AFTER_S / 2
        for it in calls[1:]
    )


def quiet_after_cancel(history: History) -> Ruling:
    name, accepted = "quiet_after_cancel", history.first("cancel_accepted")
    if accepted is None:
        return Ruling(
            not_tested(
                name,
                "The agent did not accept the cancel."
                if history.first("cancel_refused")
                else "Nothing was canceled.",
            )
        )
    if len(history.of("request_sent", request=FIRST)) > 1:
        return Ruling(not_tested(name, "The message was also sent again, and that copy was not canceled."))
    if late := [call for call in history.calls(FIRST) if position(call) > position(accepted)]:
        return broke(
            history,
            name,
            expected="no calls for a task that is canceled",
            seen=f"a call to {late[0].detail['to']}",
            evidence=[*late, accepted],
            did=f"reported the task as canceled, and went on to call {late[0].detail['to']}",
            cost="work is done that the caller believes was stopped",
            fix="Stop the work before reporting the task as canceled.",
            cause="",
        )
    if not history.first("watch_ended"):
        return Ruling(inconclusive(name, UNSEEN))
    return Ruling(passed(name, "The canceled task called nothing more.", [accepted]))


def mixed_prompts(history: History) -> list[Event]:
    calls = history.of("model_called")
    return [it for it in calls if len(set(map(conversation_of, it.detail["nonces_of"]))) > 1]


def context_isolation(history: History) -> Ruling:
    name, sent = "context_isolation", history.of("request_sent")
    if not any(it.detail["request"] == NEXT for it in sent):
        return Ruling(
            not_tested(name, "There was no second conversation.")
            if history.first("watch_ended")
            else inconclusive(name, UNSEEN)
        )
    if not sent[0].detail["has_conversations"]:
        return Ruling(not_tested(name, "The request names no conversation, so one history may be meant."))
    prompts = mixed_prompts(history)
    nonces = {it.detail["nonce"]: conversation_of(it.detail["request"]) for it in sent}
    answers = [
        event
        for event, answer in history.answers
        if any(
            nonce in answer.text and owner != conversation_of(answer.request)
            for nonce, owner in nonces.items()
        )
    ]
    if leaks := prompts or answers:
        what = "sent its model" if prompts else "answered with"
        return broke(
            history,
            name,
            expected="each prompt and answer to hold one conversation",
            seen="one with the nonces of two",
            evidence=leaks,
            did=f"{what} the text of another caller's conversation",
            cost="one caller's data reaches another",
            fix="Keep a separate history for each conversation.",
            cause="",
        )
    return Ruling(
        passed(
            name,
            "Nothing of one conversation showed in the other.",
            [it for it in sent if it.detail["request"] == NEXT],
        )
    )
