"""A machine joined to its scope's log: loading it, catching up, and writing what it decided."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec
import trio

from protocol.envelopes import encode
from town.coordinator.machine import Machine
from town.coordinator.stores import Store, StoreError

M = TypeVar("M", bound=Machine[Any])

# A snapshot is taken once the tail is this long, and this many times the last snapshot. So snapshots
# cost a fixed share of all writing, however large the state grows.
SNAPSHOT_AFTER_BYTES = 4 << 20
_TAIL_TO_SNAPSHOT_RATIO = 4


def scope_of(machine_type: type[Machine[Any]], name: str) -> str:
    return f"{machine_type.kind}/{name}"


@cache
def _entry_reader(fact_type: Any) -> Callable[[bytes], tuple[float, list[Any]]]:
    """An entry is the time of a batch, and its facts."""
    return msgspec.json.Decoder(tuple[float, list[fact_type]]).decode


class Reader:
    """Reads a scope's facts in order, going on from where it last stopped."""

    def __init__(self, store: Store, machine_type: type[Machine[Any]], name: str, after: int = 0) -> None:
        self.scope = scope_of(machine_type, name)
        self.seq = after
        self.bytes_read = 0
        self._store = store
        self._decode = _entry_reader(machine_type.fact_type)
        self._page: list[bytes] = []

    def __aiter__(self) -> AsyncIterator[tuple[float, list[Any]]]:
        return self

    async def __anext__(self) -> tuple[float, list[Any]]:
        if self._page:
            await trio.lowlevel.checkpoint()
        else:
            self._page = (await self._store.read(self.scope, self.seq))[::-1]
        if not self._page:
            raise StopAsyncIteration
        entry = self._page.pop()
        self.seq += 1
        self.bytes_read += len(entry)
        return self._decode(entry)


class Replica(Generic[M]):
    """A machine whose state is that of its log up to `seq`, plus its unwritten facts."""

    def __init__(self, store: Store, machine: M, seq: int, snapshot_bytes: int) -> None:
        self.machine = machine
        self._store = store
        self._tail = Reader(store, type(machine), machine.name, seq)
        self._snapshot_bytes = snapshot_bytes

    @classmethod
    async def load(cls, store: Store, machine_type: type[M], name: str) -> Replica[M]:
        seq, snapshot = await store.load_snapshot(scope_of(machine_type, name)) or (0, b"")
        machine = machine_type(name)
        if snapshot:
            machine.now, machine.state = msgspec.json.decode(
                snapshot,
                type=tuple[float, machine_type.state_type],  # type: ignore[name-defined]
            )
        replica = cls(store, machine, seq, len(snapshot))
        await replica.catch_up()
        return replica

    @property
    def seq(self) -> int:
        return self._tail.seq

    async def catch_up(self) -> bool:
        """Apply what other writers have appended, and say whether there was any."""
        machine, before = self.machine, self.seq
        assert not machine.unwritten
        async for at, facts in self._tail:
            machine.now = max(machine.now, at)
            for fact in facts:
                fact.apply(machine.state, at)
        return self.seq > before

    async def write(self) -> bool:
        """Append the unwritten facts. After False or an error, this replica is wrong and must be dropped."""
        machine, tail = self.machine, self._tail
        entry = encode((machine.now, machine.unwritten))
        machine.unwritten = []
        # Counted first, so that the store's announcement of this entry is not taken for another writer's.
        tail.seq += 1
        tail.bytes_read += len(entry)
        return await self._store.append(tail.scope, tail.seq, entry)

    async def snapshot_if_due(self) -> None:
        tail = self._tail
        if tail.bytes_read > max(SNAPSHOT_AFTER_BYTES, _TAIL_TO_SNAPSHOT_RATIO * self._snapshot_bytes):
            snapshot = encode((self.machine.now, self.machine.state))
            tail.bytes_read, self._snapshot_bytes = 0, len(snapshot)
            # The log is the truth. Without this snapshot, the next load only takes longer.
            with suppress(StoreError):
                await self._store.save_snapshot(tail.scope, tail.seq, snapshot)
