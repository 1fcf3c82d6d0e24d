"""The stages of one request: find the agent, read its card, call it, judge the answer, ask again."""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from protocol.a2a.rpc import UNSPOKEN
from protocol.canonical import fingerprint
from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.evidence.answers import record_in, text_of, value_of
from town.evidence.expectations import Expectation, Mismatch
from town.evidence.verdicts import failed, inconclusive, not_tested, passed
from town.path.checks.addresses import misdirection
from town.path.checks.observations import Failure, Seen, Trace, failure_of
from town.path.profile import PathProfile, with_nonce

_MISMATCHES_SHOWN = 5
_UNSEEN = "The record does not show this step."


def stages(profile: PathProfile, trace: Trace) -> Iterator[Stage]:
    yield from (_resolution(trace), _card_retrieval(trace), _descriptor(trace), _invocation(profile, trace))
    if profile.expect is not None:
        yield from (_semantics(profile, trace), _duplicate(profile, trace))


def answer_holds(profile: PathProfile, seen: Seen) -> bool:
    return seen.failure is None and not _mismatches(profile, seen)


def _resolution(trace: Trace) -> Stage:
    name = "resolution"
    if event := trace.first("resolution_failed"):
        return _broke(name, "the index to give the agent's URL", failure_of(event), event)
    if not (event := trace.first("resolution_hop")):
        return inconclusive(name, _UNSEEN)
    how = "from the index" if event.detail["source"] == "index" else "as given"
    return passed(name, f"{event.detail['url']}, {how}.", [event])


def _card_retrieval(trace: Trace) -> Stage:
    name = "agent_card_retrieval"
    if event := trace.first("card_fetch_failed"):
        return _broke(name, "an agent card", failure_of(event), event)
    if not (event := trace.first("card_retrieved")):
        return inconclusive(name, _UNSEEN)
    card = trace.card()
    return passed(name, f"The card of {excerpt(card.name)} has the digest {card.digest}.", [event])


def _descriptor(trace: Trace) -> Stage:
    name = "descriptor_consistency"
    pin, card = trace.first("descriptor_expected"), trace.first("card_retrieved")
    if card is None:
        return inconclusive(name, _UNSEEN)
    if pin is None:
        return not_tested(
            name, "No digest was pinned. Pass --pin-card-digest to hold the agent to this card."
        )
    expected, seen = pin.detail["digest"], card.detail["digest"]
    if expected == seen:
        return passed(name, "The card is the pinned one.", [card, pin])
    fix = "The card has changed. If it was meant to, pin the new digest."
    return failed(name, expected=f"the digest {expected}", seen=seen, evidence=[card, pin], fix=fix)


def _invocation(profile: PathProfile, trace: Trace) -> Stage:
    name = "protocol_invocation"
    if "first" not in trace.steps:
        return inconclusive(name, _UNSEEN)
    # With no stage to judge the answer, a task that never ends is this stage's to report.
    event, seen = trace.steps["first"][-1 if profile.expect is None else 0]
    card = trace.card()
    if seen.failure:
        fix = seen.failure.fix
        if card.interfaces and not any(it.binding == "JSONRPC" for it in card.interfaces):
            fix = "Its card offers no JSON-RPC interface, the one binding that Town speaks."
        elif seen.failure.rpc_code in UNSPOKEN:
            fix = "Serve SendMessage (1.0) or message/send (0.3): A2A requires it of a streaming agent too."
        elif seen.failure.rpc_code is not None and seen.failure.category == "a2a_rpc_error":
            fix = _other_trade(profile, trace, None) or (_own_request(trace) if profile.checks else fix)
        expected = f"a task or a message from {seen.url} in A2A {seen.version}"
        return failed(name, expected=expected, seen=str(seen.failure), evidence=[event], fix=fix)
    note = f"{seen.url} answered in A2A {seen.version} with {'a task' if seen.state else 'a direct message'}."
    if profile.expect is None and seen.state not in (None, "completed", "input-required"):
        note += (
            f" It ended as {seen.state}, so the checks meet only the agent's refusals. {_own_request(trace)}"
        )
        if seen.state != "rejected":  # An agent that fails at everything looks just the same.
            return inconclusive(name, note, [event])
    if "card_address" not in profile.checks and (wrong := misdirection(trace, seen.url)):
        note += f" The card names {wrong.named}; Town dials only the origin that it was given."
    listed = {it.dialect for it in card.interfaces}
    if "card_versions" not in profile.checks and listed and seen.version not in listed:
        note += " The card does not list that version."
    return passed(name, note, [event, *trace.kinds["route_refused"]])


def _semantics(profile: PathProfile, trace: Trace) -> Stage:
    name = "semantic_result"
    if len(trace.steps.get("first", [])) < 2:
        return inconclusive(name, _UNSEEN)
    event, seen = trace.steps["first"][-1]
    if seen.failure:
        return _broke(name, "the task to complete", seen.failure, event)
    if mismatches := _mismatches(profile, seen):
        fix = _other_trade(profile, trace, value_of(seen.parts)) or "Answer as the profile expects."
        if profile.output == "one_text_part" and answer_holds(replace(profile, output="any"), seen):
            fix = "The content is right. To accept this form, use a copy of the profile with `output: any`."
        return _unmet(name, mismatches, [event], fix)
    return passed(name, f"The answer meets the profile: {excerpt(value_of(seen.parts))}.", [event])


def _duplicate(profile: PathProfile, trace: Trace) -> Stage:
    name = "duplicate_request"
    if profile.repeat == "skip":
        return not_tested(name, "The profile does not repeat its request.")
    first, second = trace.outcome("first"), trace.outcome("repeat")
    if first is None or second is None:
        return inconclusive(name, _UNSEEN)
    evidence = [second.event, first.event]
    if second.seen.failure:
        return _broke(name, "an answer to the repeated request", second.seen.failure, second.event)
    if mismatches := _mismatches(profile, second.seen):
        return _unmet(name, mismatches, evidence, "The first answer was right; the repeat must be too.")
    if profile.repeat == "valid":
        return passed(name, "The answer to the repeated request meets the profile too.", evidence)
    before, after = value_of(first.seen.parts), value_of(second.seen.parts)
    if fingerprint(before) == fingerprint(after):
        return passed(name, "The same request, sent again, got the same answer.", evidence)
    fix = "Return the first result again, and do no new work."
    if not profile.capability:
        fix += " If answers may vary, put `repeat: valid` in the profile."
    return failed(
        name,
        expected=f"the first answer again, {fingerprint(before)}",
        seen=f"{fingerprint(after)}, {_difference(before, after)}",
        evidence=evidence,
        fix=fix,
    )


def _mismatches(profile: PathProfile, seen: Seen) -> list[Mismatch]:
    return list(islice(_shape_mismatches(profile, seen), 1)) or list(
        islice(content_mismatches(profile, seen), _MISMATCHES_SHOWN)
    )


def _shape_mismatches(profile: PathProfile, seen: Seen) -> Iterator[Mismatch]:
    if seen.state not in (None, "completed"):
        said = f", saying {excerpt(text)}" if (text := text_of(seen.parts)) else ""
        yield Mismatch("a completed task", f"the state {seen.state}{said}")
    if profile.output == "one_text_part":
        texts = sum(part.text is not None for part in seen.parts) if seen.artifacts or not seen.state else 0
        if texts != 1:
            yield Mismatch("exactly one text part across the artifacts", counted(texts, "text part"))
    if value_of(seen.parts) == "" and not any(part.file for part in seen.parts):
        yield Mismatch("an answer", "no output")


def content_mismatches(profile: PathProfile, seen: Seen) -> Iterator[Mismatch]:
    wanted = msgspec.convert(with_nonce(msgspec.to_builtins(profile.expect), seen.nonce), Expectation)
    parts = seen.parts
    if profile.output == "one_text_part":
        parts = [part for part in parts if part.text is not None]
    value = record_in(parts)
    if wanted.fields and not isinstance(value, dict | list):
        yield Mismatch("a JSON object", excerpt(value))
    elif mismatches := list(wanted.mismatches(value, text=text_of(parts) or None)):
        # With data beside the text, the pattern may be in either.
        has_both = text_of(parts) and any(part.data is not msgspec.UNSET for part in parts)
        yield from wanted.mismatches(value) if has_both else mismatches


def _other_trade(profile: PathProfile, trace: Trace, answer: Any) -> str | None:
    """Advice for an agent that neither offers the profile's capability nor has tried to meet it."""
    card = trace.card()
    if not profile.capability or profile.capability.lower() in f"{card.name} {card.about}".lower():
        return None
    echoed = profile.request if isinstance(profile.request, dict) else {}
    wanted = profile.expect.fields if profile.expect else {}
    if isinstance(answer, dict) and any(name in answer and name not in echoed for name in wanted):
        return None
    return (
        f"This agent does not seem to do {profile.capability}s: its card offers none. "
        f"To test it on its own task, run: {_draft_command(trace)}"
    )


def _own_request(trace: Trace) -> str:
    return f"To use a request that it takes, add `checks` to the profile drafted by: {_draft_command(trace)}"


def _draft_command(trace: Trace) -> str:
    return shlex.join(
        ["town", "new", "path-profile", "--url", trace.kinds["resolution_hop"][0].detail["url"]]
    )


def _difference(before: Any, after: Any) -> str:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return f"which is {excerpt(after)}"
    changed = [
        key
        for key in before | after
        if key not in before or key not in after or fingerprint(before[key]) != fingerprint(after[key])
    ]
    return f"which differs in {excerpt(changed)}"


def _unmet(name: str, mismatches: list[Mismatch], evidence: list[Event], fix: str) -> Stage:
    expected, seen = (
        " and ".join(side) for side in zip(*((m.expected, m.seen) for m in mismatches), strict=True)
    )
    return failed(name, expected=expected, seen=seen, evidence=evidence, fix=fix)


def _broke(name: str, expected: str, failure: Failure, event: Event) -> Stage:
    return failed(name, expected=expected, seen=str(failure), evidence=[event], fix=failure.fix)
