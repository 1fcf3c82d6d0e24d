"""What a layer sees of a run: its clock, its chance, its record and the other layers."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from random import Random
from typing import Any

from actors import Timeline
from protocol.records import Json
from town.lab.layers.interfaces import Envelope, Layers
from town.lab.recorder import GuardedRecorder, Recorder, Sink
from town.lab.scenario import Roster, Scenario
from town.lab.values import snapshot


class World:
    def __init__(self, scenario: Scenario, sink: Sink, *, guarded: bool) -> None:
        self.scenario = scenario
        self.roster = Roster(scenario)
        self.layers = Layers()
        self.timeline: Timeline[Any] = Timeline()
        self.recorder = (GuardedRecorder if guarded else Recorder)(self.timeline, sink, scenario.steps_max)
        self.record: Callable[[str, str, str, Json], None] = self.recorder.event
        """As `emit`, without the copy: for a `detail` of JSON types that will never change."""

    def build_layers(self, plugins: Mapping[str, type]) -> None:
        for layer, plugin in plugins.items():
            setattr(self.layers, layer, plugin(self))
        self.layers.privacy.configure(self.scenario.redact_fields)
        self.layers.transport.configure(self.scenario.faults)

    @property
    def now(self) -> float:
        return self.timeline.now

    def emit(self, observer: str, kind: str, subject: str, detail: Json | None = None) -> None:
        """Add an event to the trace."""
        self.record(str(observer), str(kind), str(subject), snapshot(dict(detail or {})))

    def listen(self, listener: Callable[[str, str, str, Json], object]) -> None:
        """Show each later event to `listener` as it is recorded, and before it is redacted."""
        record = self.record

        def record_and_show(observer: str, kind: str, subject: str, detail: Json) -> None:
            record(observer, kind, subject, detail)
            listener(observer, kind, subject, detail)

        self.record = record_and_show

    def schedule(self, delay_s: float, callback: Callable[[], object]) -> None:
        self.timeline.add(delay_s, callback)

    def deliver(self, envelope: Envelope, delay_s: float = 0.0) -> None:
        """Have the envelope reach its recipient after the delay. Its signature is checked then."""
        self.timeline.add(delay_s, envelope)

    def random(self, stream: str) -> Random:
        """A new generator, which depends on the seed and the stream's name alone."""
        return random_stream(self.scenario.seed, stream)

    def chance(self, *key: object) -> float:
        """A number from 0 to 1, which depends on the seed and the key alone."""
        digest = hashlib.blake2b("\0".join(map(str, (self.scenario.seed, *key))).encode(), digest_size=6)
        return int.from_bytes(digest.digest()) / (1 << 48)


def random_stream(seed: int, stream: str) -> Random:
    return Random(f"{seed}/{stream}")
