"""Checks that plugins bring: functions over an indexed trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from itertools import chain
from typing import TYPE_CHECKING, Any

from actors import Stalled
from protocol.records import Event, Json, Stage
from town.base.text import excerpt, printable
from town.evidence import verdicts
from town.lab.checks.plan import NeedsRedacted, canonical, veiled

if TYPE_CHECKING:
    from town.lab.decorators import Invariant
    from town.lab.loading import Setup
    from town.lab.scenario import Scenario

_OWN_FIELDS = ("subject", "observer")
_ABSENT = object()
_NOTHING_TO_JUDGE = "None of the invariant's queries found an event to judge."


class Violation(Exception):
    """Raise this from an invariant that does not hold. The first event is where it shows."""

    def __init__(self, *events: Event, expected: str, seen: str, fix: str = "") -> None:
        super().__init__(f"expected {expected}; saw {seen}")
        self.events = events
        self.expected, self.seen, self.fix = (printable(str(text)) for text in (expected, seen, fix))


class Unread(BaseException):
    """A query for events that were not kept. An empty answer would let the invariant pass unseen."""


class Trace:
    """A run's events, in order. The first query of each shape builds an index; later ones are look-ups."""

    def __init__(self, scenario: Scenario, events: Iterable[Event]) -> None:
        self.scenario = scenario
        self._kinds: defaultdict[str, list[Event]] = defaultdict(list)
        self._events = list(events)
        for event in self._events:
            self._kinds[event.kind].append(event)
        self._indexes: dict[tuple[str, ...], dict[bytes, list[Event]]] = {}
        self._consulted: list[Event] = []
        self._reads: Collection[str] | None = None

    def __iter__(self) -> Iterator[Event]:
        reads = self._reads
        events = self._events if reads is None else [it for it in self._events if it.kind in reads]
        self._consult(events)
        return iter(events)

    def find(self, event_kind: str, /, **where: Any) -> list[Event]:
        """Events of one kind. `subject` and `observer` match the event's own; other keys, its detail.

        `sender` stands for the detail's `from`, which Python cannot spell as a keyword.
        """
        if self._reads is not None and event_kind not in self._reads:
            raise Unread(event_kind)
        found = self._kinds.get(event_kind, [])
        if where:
            index = self._indexes.get((event_kind, *where))
            if index is None:
                index = defaultdict(list)
                for event in found:
                    values = [_field(event, key) for key in where]
                    if all(value is not _ABSENT for value in values):
                        index[canonical(values)].append(event)
                self._indexes[event_kind, *where] = index
            found = index.get(canonical(list(where.values())), [])
        self._consult(found)
        return list(found)

    def sent(self, kind: str, /, **where: Any) -> list[Event]:
        """Messages of one kind as they were sent. The detail has `from`, `to` and `body`."""
        return self.find("message_sent", kind=kind, **where)

    def delivered(self, kind: str, /, **where: Any) -> list[Event]:
        """Messages of one kind as they arrived, once for each copy."""
        return self.find("message_delivered", kind=kind, **where)

    def agents(self, role: str) -> dict[str, Json]:
        """Each agent that has a role or is judged as it, and its config."""
        entries = (entry for entry in self.scenario.agents if role in (entry.role, entry.judged_as))
        return {name: entry.config for entry in entries for name in entry.names}

    def _consult(self, events: list[Event]) -> None:
        self._consulted += events[: verdicts.EVIDENCE_IDS_MAX - len(self._consulted)]


def _field(event: Event, key: str) -> Any:
    if key in _OWN_FIELDS:
        return getattr(event, key)
    return event.detail.get("from" if key == "sender" and key not in event.detail else key, _ABSENT)


def trace_for(setup: Setup, events: Iterable[Event]) -> Trace:
    """It holds what the setup's invariants and measures read."""
    reads = [it.reads for it in setup.invariants.values()] + [it.reads for it in setup.measures.values()]
    if None not in reads:
        kinds = set(chain.from_iterable(filter(None, reads)))
        events = (event for event in events if event.kind in kinds)
    return Trace(setup.scenario, map(veiled, events) if setup.scenario.redact_fields else events)


def consult(setup: Setup, trace: Trace, reader: Callable[[Trace], object], reads: Set[str] | None) -> object:
    """Call a plugin's function of the trace. Raises what it raises, `Unread` or `Stalled`."""
    trace._consulted, trace._reads = [], reads
    # It may have to read a long trace, so it gets more time than a turn does.
    limit_s = setup.scenario.turn_timeout * (1 + len(trace._events) / 100_000)
    with setup.catalog.watch(limit_s, lambda: None):
        return reader(trace)


def judge_invariants(setup: Setup, trace: Trace) -> Iterator[tuple[str, Json]]:
    """Each invariant's name, and the detail of its `invariant_judged` event."""
    for name, invariant in setup.invariants.items():
        stage = _judge(setup, name, invariant, trace)
        detail = {"status": stage.status, "note": stage.note, "evidence": stage.evidence}
        yield name, detail | {"mark": invariant.mark}


def is_blind(stage: Stage) -> bool:
    """Whether an invariant had events to judge and gave no verdict on them, so that it may hide a bug."""
    return stage.status == "not_enough_evidence" and not stage.note.startswith(_NOTHING_TO_JUDGE)


def _judge(setup: Setup, name: str, invariant: Invariant, trace: Trace) -> Stage:
    try:
        note = consult(setup, trace, invariant.check, invariant.reads)
    except Violation as broken:
        evidence = [event for event in broken.events if isinstance(event, Event)]
        return verdicts.failed(
            name, expected=broken.expected, seen=broken.seen, evidence=evidence, fix=broken.fix
        )
    except Unread as unread:
        note = f"The invariant asked for {excerpt(str(unread))} events. Add that kind to its `reads`."
        return verdicts.inconclusive(name, note)
    except NeedsRedacted:
        return verdicts.inconclusive(name, "It needs a value that is redacted.")
    except (Exception, SystemExit, Stalled) as error:
        seen = setup.catalog.explain(error)
        return verdicts.failed(
            name, expected="the invariant to hold and return", seen=seen, evidence=[], fix=""
        )
    if note is not None and not isinstance(note, str):
        return verdicts.inconclusive(name, "The invariant must return a note or None, or raise Violation.")
    if not trace._consulted:
        fix = "To show that something never happens, also query the events that could have led to it."
        return verdicts.inconclusive(name, f"{_NOTHING_TO_JUDGE} {fix}")
    return verdicts.passed(name, printable(note or "It holds."), trace._consulted)
