"""The run's record on its way out: batched, redacted, numbered and hashed."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec

from actors import Timeline
from protocol.records import Event, Intent, Json
from town.base.spool import Spool
from town.lab.errors import RunStopped
from town.lab.pauses import Pauses

_BATCH = 1024

_EventRow = tuple[float, str, str, str, Json]
_IntentRow = tuple[float, str, str, Json]

_encode = msgspec.json.Encoder().encode
_decode_row = msgspec.json.Decoder(tuple[str, str, str, Json]).decode
_encode_lines = msgspec.json.Encoder().encode_lines


class Sink(Protocol):
    """Where records go. A bundle's writer is one."""

    run_id: str

    def add_events(self, events: Iterable[Event]) -> list[Event]:
        """Gives them as they were recorded."""

    def add_intents(self, intents: Iterable[Intent]) -> None: ...

    def events(self) -> Iterable[Event]: ...


class MemorySink:
    """Keeps the events, and lets the intents go."""

    run_id = "sim-memory"

    def __init__(self) -> None:
        self._events: list[Event] = []

    def add_events(self, events: Iterable[Event]) -> list[Event]:
        self._events += (added := list(events))
        return added

    def add_intents(self, intents: Iterable[Intent]) -> None:
        pass

    def events(self) -> list[Event]:
        return self._events


class Recorder:
    def __init__(self, timeline: Timeline[Any], sink: Sink, steps_max: int) -> None:
        self.redact: Callable[[Any], Any] | None = None
        self.may_hold_secret: Callable[[bytes], bool] = lambda data: True
        """For a batch's JSON. If not, `redact` is spared the batch."""
        self.on_events: Callable[[list[Event], bytes | None], object] | None = None
        """Given each batch as it was recorded, and JSON of all that it says if that is at hand."""
        self.pauses = Pauses()
        self.steps_max: float = steps_max
        self._timeline = timeline
        self._sink = sink
        self._events: list[_EventRow] = []
        self._intents: list[_IntentRow] = []
        self._events_out = 0
        self._intents_out = 0
        self._hash = hashlib.sha256()
        self._hashing = Spool(self._hash.update)

    @property
    def count(self) -> int:
        return self._events_out + len(self._events)

    @property
    def trace_digest(self) -> str:
        """Of each event's time, observer, kind, subject and detail, as one JSON array a line."""
        self._hashing.drain()
        return f"sha256:{self._hash.hexdigest()}"

    def event(self, observer: str, kind: str, subject: str, detail: Json) -> None:
        """Raises `RunStopped` once the run is past its bound."""
        events = self._events
        events.append((self._timeline.now, observer, kind, subject, detail))
        if len(events) >= _BATCH:
            self.flush()
            self.check_bound()

    def intent(self, actor: str, action: str, payload: Json) -> None:
        intents = self._intents
        intents.append((self._timeline.now, actor, action, payload))
        if len(intents) >= _BATCH:
            self.flush()
            self.check_bound()

    def check_bound(self) -> None:
        if max(self.count, self._intents_out) + self._timeline.added > self.steps_max:
            raise RunStopped("steps", "max_steps", f"the run passed its bound of {self.steps_max:,} steps")

    def flush(self) -> None:
        """If the privacy layer fails, nothing of the batch is exported and all of it stays here."""
        rows, intents = self._events, self._intents
        lines = _encode_lines(rows)
        if self.redact and (self.may_hold_secret(lines) or self.may_hold_secret(_encode(intents))):
            shown = self.redact([[row[3:] for row in rows], [row[3] for row in intents]])
            rows = [(*row[:3], end[0], end[1]) for row, end in zip(rows, shown[0], strict=True)]
            intents = [(*row[:3], payload) for row, payload in zip(intents, shown[1], strict=True)]
            lines = _encode_lines(rows)
        with self.pauses:
            self._export(rows, intents, lines)

    def _export(self, rows: list[_EventRow], intents: list[_IntentRow], lines: bytes) -> None:
        run_id = self._sink.run_id
        self._hashing.add(lines)
        events = [
            Event(f"ev-{number}", run_id, at, observer, kind, subject, detail)
            for number, (at, observer, kind, subject, detail) in enumerate(rows, self._events_out + 1)
        ]
        recorded = self._sink.add_events(events)
        self._sink.add_intents(
            Intent(f"in-{number}", run_id, at, actor, action, payload)
            for number, (at, actor, action, payload) in enumerate(intents, self._intents_out + 1)
        )
        self._events_out += len(events)
        self._intents_out += len(intents)
        self._events, self._intents = [], []
        if self.on_events is not None:
            self.on_events(recorded, lines if recorded == events else None)


class GuardedRecorder(Recorder):
    """Copies what it is given, so that a plugin layer can neither change the record nor spoil its JSON."""

    def event(self, observer: str, kind: str, subject: str, detail: Json) -> None:
        super().event(*_decode_row(_encode((observer, kind, subject, detail))))

    def intent(self, actor: str, action: str, payload: Json) -> None:
        super().intent(actor, action, msgspec.json.decode(_encode(payload)))
