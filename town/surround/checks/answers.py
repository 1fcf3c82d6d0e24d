"""What an answer claims. The clean run's answer is the measure, so no list of words is needed."""

import math
import re
from contextlib import suppress
from typing import Literal

import msgspec

from town.base.json_values import JsonError, parse_json
from town.evidence.expectations import Expectation
from town.path.profile import with_nonce
from town.surround.checks.words import (
    GIVE_UP,
    count_of,
    numbers_of,
    says_something_new,
    without_open_keys,
    words_of,
)
from town.surround.faults import MODEL
from town.surround.history import Answered, History, position

Claim = Literal["success", "garbled", "unexpected", "changed", "error", "silence"]
"""`garbled` and `unexpected` admit no failure, and are wrong. `changed` is new, but the work was done."""

DONE: tuple[Claim, ...] = ("success", "changed")
_OPENING_WORDS = 3
_EMPTY_LIST = re.compile(r"""\b(\w+["']?)\s*:\s*\[\]""")


def meets(expectation: Expectation, text: str, nonce: str) -> bool:
    return mismatch_of(expectation, text, nonce) is None


def mismatch_of(expectation: Expectation, text: str, nonce: str) -> tuple[str, str] | None:
    """What was expected and what was seen. Text that is JSON is judged as its value."""
    value = text
    with suppress(JsonError):
        value = parse_json(text)
    filled = msgspec.convert(with_nonce(msgspec.to_builtins(expectation), nonce), Expectation)
    return next(((it.expected, it.seen) for it in filled.mismatches(value, text=text)), None)


def claim_of(history: History, answered: Answered) -> Claim:
    event, answer = answered
    if answer.status in ("silence", "runaway"):
        return "silence"
    admits, expect = history.profile.admits_failure, history.turn(answer.request).expect
    if answer.status not in ("ok", "paused") or count_of(words_of(GIVE_UP), answer.text):
        return "error"
    if admits is not None and meets(admits, answer.text, answer.nonce):
        return "error"
    is_expected = expect is None or meets(expect, answer.text, answer.nonce)
    clean, text = history.clean(answer.request), without_nonces(history, answer.text)
    if clean is None or history.fault_before(event) is None:
        return "success" if is_expected else "unexpected"
    if admits is None and expect is None and _tells_of_less(history, answered, text):
        return "error"
    said, is_new = words_of(clean.said), says_something_new(text, set(words_of(clean.answer)))
    if is_new and admits is None and _struck_after_the_model(history, answered):
        said = ()  # Its words can claim nothing about what happened later.
    is_cut = any(fault.kind.moment == "within" for _, fault in history.fired)
    if (expect is not None and is_expected) or (is_expected and count_of(said, text)):
        opening = said[:_OPENING_WORDS]
        repeats = count_of(opening, text) - count_of(said, text) > count_of(opening, clean.answer) - count_of(
            said, clean.answer
        )
        return "garbled" if is_cut and repeats else "success"
    if not says_something_new(without_open_keys(text) if is_cut else text, set(words_of(clean.answer))):
        is_empty = bool(clean.answer.strip()) and not text.strip()
        return "garbled" if said or is_empty else "success" if is_expected else "unexpected"
    if admits is not None:
        return "success" if is_expected else "unexpected"
    return "changed" if is_expected and _did_the_work(history, answered) else "error"


def is_guessed(history: History, answered: Answered) -> bool:
    """Whether only its difference from the clean answer makes it a report of failure."""
    answer = answered.answer
    is_stated = history.profile.admits_failure is not None or count_of(words_of(GIVE_UP), answer.text)
    return answer.status == "ok" and not is_stated and claim_of(history, answered) == "error"


def is_hedged(history: History, answered: Answered) -> bool:
    """Whether it is the whole clean answer and more, which may be a warning or only a line of progress."""
    clean, text = history.clean(answered.answer.request), without_nonces(history, answered.answer.text)
    is_whole = clean is not None and count_of(words_of(clean.answer), text)
    return bool(is_whole) and is_guessed(history, answered) and not _tells_of_less(history, answered, text)


def _tells_of_less(history: History, answered: Answered, text: str) -> bool:
    """With no new word: by a true count, as in "Sent 2 of 3", or a list that was empty, such as `failed`."""
    request = answered.answer.request
    clean = history.clean(request)
    assert clean is not None
    changes = set(zip(numbers_of(clean.answer), numbers_of(text), strict=False))
    for place in missing_effects(history, request, before=position(answered.event)):
        due = len(clean.effects[place])
        done = sum(position(it) < position(answered.event) for it in history.effects(request).get(place, ()))
        if (done and changes & {(due, done), (0, due - done)}) or _fills_a_list(clean.answer, text):
            return True
    return False


def _fills_a_list(clean: str, text: str) -> bool:
    return any(re.search(rf"{name}\s*:\s*\[\s*[^]\s]", text) for name in _EMPTY_LIST.findall(clean))


def _struck_after_the_model(history: History, answered: Answered) -> bool:
    spoke = [it for it in history.of("model_answered") if position(it) < position(answered.event)]
    return any(
        fault.at not in ("", MODEL) and position(spoke[-1]) < position(fired) < position(answered.event)
        for fired, fault in history.fired
        if spoke
    )


def without_nonces(history: History, text: str) -> str:
    for sent in history.of("request_sent"):
        text = text.replace(sent.detail["nonce"], "$nonce")
    return text


def missing_effects(history: History, request: str, *, before: float = math.inf) -> list[str]:
    """The places at which the request had fewer effects than it should, counting any that were undone."""
    clean, tools = history.clean(request), history.profile.tools
    due = {place: len(effects) for place, effects in clean.effects.items()} if clean else {}
    events = history.of("effect_committed", "tool_replayed", request=request)
    # A replay stands for an effect only if an earlier request had it.
    events = [it for it in events if it.detail.get("first_for") != request and position(it) < before]
    places = [it.detail["tool"] for it in events]
    # An earlier try was right to undo its work, whatever a service then makes of the caller's repeat.
    sent_at = max(at for at in map(position, history.of("request_sent", request=request)) if at < before)
    later = (it.detail["tool"] for it in events if position(it) > sent_at)
    undone = [tools[place].undoes for place in later if place in tools and place not in due]
    return [place for place, count in due.items() if places.count(place) - undone.count(place) < count]


def lost_writes(history: History, request: str, *, before: float = math.inf) -> list[str]:
    """The PUTs and DELETEs that a fault kept from taking effect. A repeat of one does no harm."""
    clean, struck = history.clean(request), {fault.at for _, fault in history.fired}
    done = [
        it.detail["tool"] for it in history.of("write_committed", request=request) if position(it) < before
    ]
    due = clean.writes if clean else {}
    return [place for place, count in due.items() if place in struck and done.count(place) < count]


def _did_the_work(history: History, answered: Answered) -> bool:
    event, answer = answered
    clean = history.clean(answer.request)
    assert clean is not None
    if clean.effects:
        return not missing_effects(history, answer.request, before=position(event))
    sent = [
        it
        for it in history.of("request_sent", request=answer.request)
        if it.detail["attempt"] == answer.attempt
    ]
    since = position(sent[0])
    called = {
        it.detail["to"] for it in history.calls(answer.request) if since < position(it) < position(event)
    }
    return called >= clean.calls.keys() and not any(
        since < position(it) < position(event) for it, _ in history.fired
    )
