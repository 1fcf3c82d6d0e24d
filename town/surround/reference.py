"""Learning from the clean run: what it did, and where faults could strike it."""

from collections import Counter
from collections.abc import Iterator

from protocol.records import Event
from town.surround.checks.answers import without_nonces
from town.surround.checks.words import count_of, words_of
from town.surround.faults import ACTIONS, HANDSHAKES, MODEL, Fault
from town.surround.history import AGAIN, FIRST, NEXT, START, Handled, History, Reference, position
from town.surround.responders.model import DONE

_ENDLESS_CALLS = 20
_REPEATS_TRIED = 3


def reference_of(history: History) -> Reference:
    background = background_of(history)
    handled = {request: _handled(history, request, background) for request in (START, *history.requests())}
    return Reference(handled, background)


def background_of(history: History) -> list[str]:
    """The places that it went on calling after its last answer."""
    watch = history.first("watch_began")
    late = Counter(it.detail["to"] for it in history.calls() if watch and position(it) > position(watch))
    return [place for place, count in late.items() if count >= _ENDLESS_CALLS]


def _handled(history: History, request: str, background: list[str]) -> Handled:
    answers = [it.answer for it in history.attempts(request)]
    text = without_nonces(history, answers[-1].text) if answers else ""
    lines = [
        without_nonces(history, it.detail["text"]) for it in history.of("model_answered", request=request)
    ]
    return Handled(
        answer=text,
        # A structured answer holds the model's words inside a tool call, or among other fields.
        said=next((line for line in (*lines[-1:], DONE) if count_of(words_of(line), text)), ""),
        waited_s=answers[-1].waited_s if answers else 0.0,
        calls={
            place: count for place, count in history.call_counts(request).items() if place not in background
        },
        effects={
            place: [it.detail["digest"] for it in effects]
            for place, effects in history.effects(request).items()
            if place not in background
        },
        writes=Counter(it.detail["tool"] for it in history.of("write_committed", request=request)),
        tokens=history.tokens(request),
        tools=history.tools_offered(request),
    )


def single_faults(history: History) -> list[Fault]:
    """Each fault that could end in its own way, the likeliest first."""
    reference = history.reference or reference_of(history)
    calls = [it for it in history.calls() if it.detail["nth"] and it.detail["to"] not in reference.background]
    calls = [it for it in calls if it.detail["request"] != AGAIN]
    faults = [fault for call in calls for fault in _at_call(history, call, calls)]
    faults += _between(history, calls)
    return sorted(
        dict.fromkeys(faults),
        key=lambda fault: (
            _LIKELIEST.index(fault.action) if fault.action in _LIKELIEST else len(_LIKELIEST),
            fault.at_start,
        ),
    )


_LIKELIEST = ["lose_reply", "fail_after", "stall", "stall_after", "kill", "broken_call", "fail"]


def _at_call(history: History, call: Event, calls: list[Event]) -> Iterator[Fault]:
    place, nth = call.detail["to"], call.detail["nth"]
    at_start = call.detail["request"] == START and place not in HANDSHAKES
    is_last = nth == max(it.detail["nth"] for it in calls if it.detail["to"] == place)
    if at_start or place in HANDSHAKES:
        actions = _for_preamble(call, calls)
    elif place == MODEL:
        before = [it for it in calls if position(it) < position(call)]
        follows_effect = bool(
            before and (before[-1].detail.get("effect") or before[-1].detail["via"] == "stdio")
        )
        actions = list(_for_model(history, call, is_last=is_last, follows_effect=follows_effect))
    else:
        actions = list(_for_tool(call, is_first=nth == 1)) if nth <= _REPEATS_TRIED or is_last else []
    if not (at_start or place in HANDSHAKES):
        actions += [name for name, action in ACTIONS.items() if action.tried_at(call.detail)]
    actions += call.detail.get("own_faults", []) if nth == 1 else []
    asked = [it for it in calls if it.detail["request"] != START and it.detail["to"] not in HANDSHAKES]
    changing = [it for it in asked if it.detail.get("effect")]
    if call in (changing or asked)[:1]:
        actions += _from_the_front(history, asked)
    # Even in a call that changes nothing, a kill can leave a stored conversation with a call and no result.
    actions += ["kill"] * (call in [it for it in asked if it.detail["to"] != MODEL][:1])
    for action in actions:
        yield Fault(action.removesuffix("!"), place, nth, action.endswith("!"), at_start)


def _for_preamble(call: Event, calls: list[Event]) -> list[str]:
    """A handshake that is made again for a request can break that request, as well as the start."""
    same = (it for it in calls if all(it.detail[key] == call.detail[key] for key in ("to", "request")))
    is_first = call.detail["nth"] == 1 or (call.detail["request"] == FIRST and call is next(same))
    if not is_first:
        return []
    return ["fail", "stall"] if call.detail["request"] == START else ["fail", "fail!", "stall"]


def _for_tool(call: Event, *, is_first: bool) -> Iterator[str]:
    """An action with `!` lasts: one failure is often hidden by a retry."""
    if call.detail["via"] == "stdio":
        yield from ("stall_after", "fail_after", "fail", "fail!", "kill")
        return
    if call.detail["effect"] or call.detail["via"] == "agent":
        yield from ("lose_reply", "fail_after", "stall_after", "late_reply", "kill", "cut")
    yield from ("fail", "fail!")
    if is_first:
        yield from ("stall", "rate_limit")
        yield from (
            ("restart", "die", "end_early", "keep_alive") if call.detail["via"] == "mcp" else ("go_silent",)
        )


def _for_model(history: History, call: Event, *, is_last: bool, follows_effect: bool) -> Iterator[str]:
    is_first, tools = (
        call.detail["nth"] == 1,
        call.detail["tools"] or any(step.call for step in history.profile.model),
    )
    if is_first:
        yield from ("stall", "rate_limit", "kill")
        yield from ("broken_call", "unknown_tool", "never_stop") if tools else ()
        yield from ["parallel"] * (
            len({name for it in history.of("model_answered") for name in it.detail["calls"]}) > 1
        )
        yield from ["cancel"] * (history.profile.conversation[0].call == "a2a")
    if is_first or is_last or follows_effect:
        yield from ("fail", "fail!")
    if call.detail["streamed"] and (is_first or is_last):
        yield from ("cut", "end_early")
    if is_last:
        yield from ("kill", "empty_answer", "cut_short", "context_overflow", "go_silent")
        yield from ["keep_alive"] * call.detail["streamed"]


def _from_the_front(history: History, asked: list[Event]) -> Iterator[str]:
    call = history.profile.conversation[0].call
    yield from ("kill", "terminate")
    if call != "command":
        yield from ("retry", "hang_up")
        yield from ["cancel"] * (call == "a2a")
        # A call that holds no nonce could not be told from the other conversation's.
        is_traceable = all(it.detail["named"] for it in asked) and not history.profile.observe
        yield from ["overlap"] * (is_traceable and NEXT in history.requests())


def _between(history: History, calls: list[Event]) -> Iterator[Fault]:
    turns = history.profile.conversation
    yield Fault("retry", nth=len(turns))
    if turns[0].call != "command" and len(history.requests()) > 1:
        yield from (Fault("kill", nth=number) for number in range(1, max(2, len(turns))))
        if any(it.detail["via"] == "mcp" for it in calls):
            yield Fault("restart")
