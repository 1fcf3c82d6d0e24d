"""A run's events as compressed chunks, which the page unpacks only when it has to show or search them."""

import base64
import zlib
from collections.abc import Iterator
from itertools import islice

import msgspec

from protocol.records import Event, Json

EVENTS_PER_CHUNK = 2000
PACKED_BYTES_MAX = 48 << 20
"""Past this, the page keeps only chunks that a stage cites, and says what it left out."""

_encode_lines = msgspec.json.Encoder().encode_lines


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 5)).decode()


class Chunks:
    def __init__(self, cited_ids: set[str]) -> None:
        self.index: list[Json] = []
        self.packed: dict[str, str] = {}
        self._cited_ids = cited_ids
        self._events_before = 0
        self._packed_bytes = 0

    @staticmethod
    def split(events: Iterator[Event]) -> Iterator[list[Event]]:
        return iter(lambda: list(islice(events, EVENTS_PER_CHUNK)), [])

    def add(self, events: list[Event]) -> None:
        cited = sorted(self._cited_ids.intersection(event.event_id for event in events))
        block = f"chunk-{len(self.index)}" if cited or self._packed_bytes < PACKED_BYTES_MAX else None
        if block:
            self.packed[block] = pack(_encode_lines(events))
            self._packed_bytes += len(self.packed[block])
        times = [event.at for event in events]
        self.index.append(
            {
                "block": block,
                "first": self._events_before,
                "count": len(events),
                "earliest": min(times),
                "latest": max(times),
                "kinds": sorted({event.kind for event in events}),
                "cited": cited,
            }
        )
        self._events_before += len(events)
