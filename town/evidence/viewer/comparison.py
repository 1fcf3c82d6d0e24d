"""Two runs side by side, from shortly before they part. Each is read once, and little of either is held."""

from collections import Counter, deque
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import chain, islice, takewhile, zip_longest
from typing import NamedTuple

from msgspec import Struct

from protocol.records import Event
from town.evidence.bundle import Bundle
from town.modes import Mode, mode_of_bundle

_BEFORE_MAX, _AFTER_MAX, _CITED_MAX = 6, 150, 20
# Ids, times and nonces differ between any two runs. These say who did what.
_TELLING_DETAILS = ("request", "kind", "from", "sender", "to", "claimant", "tool", "status")


class _Step(NamedTuple):
    key: tuple[str, int]
    """What happened, and for which time in its run."""
    event: Event


class Pair(Struct, omit_defaults=True):
    clean: Event | None = None
    faulted: Event | None = None
    differs: bool = False
    """Whether the other run lacks it. One that only came at another moment does not differ."""


class Comparison(Struct):
    skipped: int
    """How many events came first, alike in both."""
    pairs: list[Pair]
    is_cut: bool
    cited_later: list[Event]
    """Those of the faulted run that a stage cites, from beyond the cut."""

    def events(self) -> Iterator[Event]:
        paired = (event for pair in self.pairs for event in (pair.clean, pair.faulted) if event)
        return chain(paired, self.cited_later)


def compare(clean: Bundle | None, faulted: Bundle, cited: Collection[str]) -> Comparison:
    """Raises `BadRecord`."""
    lefts, rights = _steps(clean, ()) if clean else iter(()), _steps(faulted, cited)
    alike, before = 0, deque[Pair](maxlen=_BEFORE_MAX)
    for left, right in zip_longest(lefts, rights):
        if not (left and right and left.key == right.key):
            lefts, rights = chain(filter(None, [left]), lefts), chain(filter(None, [right]), rights)
            break
        alike += 1
        before.append(Pair(left.event, right.event))
    shown = list(islice(lefts, _AFTER_MAX)), list(islice(rights, _AFTER_MAX))
    unmatched = {step.key for step in shown[0]} ^ {step.key for step in shown[1]}
    is_cut, later = False, list[Event]()
    for step in chain(lefts, rights):
        is_cut = True
        unmatched.discard(step.key)
        if step.event.run_id == faulted.result.run_id and step.event.event_id in cited:
            later.append(step.event)
    pairs = [*before, *_aligned(*shown, unmatched if clean else ())]
    asked = _without_unasked(pairs, _mode_of(faulted).asks_with)
    return Comparison(alike - len(before), asked, is_cut, later[:_CITED_MAX])


def _mode_of(bundle: Bundle) -> Mode:
    return mode_of_bundle(bundle.manifest.mode, bundle.result.evaluator_version)


def _without_unasked(pairs: list[Pair], asks_with: str) -> list[Pair]:
    ended = max((index for index, pair in enumerate(pairs, 1) if pair.faulted), default=0)
    return [*pairs[:ended], *takewhile(lambda it: it.clean and it.clean.kind != asks_with, pairs[ended:])]


def _steps(bundle: Bundle, cited: Collection[str]) -> Iterator[_Step]:
    bookkeeping = _mode_of(bundle).bookkeeping
    names, counts = {member.get("name") for member in bundle.run.participants}, Counter[str]()
    for event in bundle.events():
        if event.kind not in bookkeeping or event.event_id in cited:
            who = event.observer, event.subject in names and event.subject
            what = repr((event.kind, who, *map(event.detail.get, _TELLING_DETAILS)))
            counts[what] += 1
            yield _Step((what, counts[what]), event)


def _aligned(lefts: list[_Step], rights: list[_Step], unmatched: Collection[object]) -> Iterator[Pair]:
    matcher = SequenceMatcher(None, [it.key for it in lefts], [it.key for it in rights], autojunk=False)
    for change, left, left_end, right, right_end in matcher.get_opcodes():
        clean, faulted = lefts[left:left_end], rights[right:right_end]
        if change == "equal":
            yield from (Pair(one.event, other.event) for one, other in zip(clean, faulted, strict=True))
        else:  # The fault comes before what it prevented.
            yield from (Pair(None, it.event, it.key in unmatched) for it in faulted)
            yield from (Pair(it.event, None, it.key in unmatched) for it in clean)
