"""A machine joined to its scope's log: loading it, catching up, and writing what it decided."""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, NoReturn, TypeVar

import msgspec
import trio

from protocol.envelopes import encode
from town.coordinator.clock import ScopeClock
from town.coordinator.machine import ClockSetBack, Machine
from town.coordinator.snapshots import encode_snapshot, restore_snapshot
from town.coordinator.stores import Damaged, Store, StoreError, Trimmed, is_last_page
from town.coordinator.stores.base import ENTRIES_A_READ
from town.coordinator.turns import Turns

M = TypeVar("M", bound=Machine[Any])
F = TypeVar("F")

# A snapshot is taken once the tail is this long, and longer than the last snapshot. So snapshots cost a
# fixed share of all writing, however large the state grows. A replica that is leaving settles for less.
SNAPSHOT_AFTER_BYTES = 4 << 20
_PARTING_SHARE = 1 / 16
# Where the log is kept anyway, a snapshot frees no room and only shortens a load.
_HISTORY_FACTOR = 4
# Below this, losing a race now and then costs less than asking for every turn.
_CHEAP_TO_LOAD_BYTES = 64 << 10
_SHARED_FOR_S = 10.0
_TICKET_TRIES = 8
_BYTES_BETWEEN_CHECKPOINTS = 64 << 10
_NAME_LENGTH_MAX = 256
# Erasing rewrites the whole state. Where that is large, deletions that come close together share the work.
_ERASED_AT_ONCE_BYTES = 1 << 20
_ERASE_EVERY_S = 20.0

logger = logging.getLogger("town.coordinator")


class Entry(msgspec.Struct, Generic[F], array_like=True):
    """A batch. With neither facts nor `served`, it asks for a turn."""

    at: float
    facts: list[F]
    served: int = 0
    """The tickets up to this number have had their turns."""


class Unreadable(Damaged):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} cannot be read. It is damaged, or a newer Town wrote it")


class NeedsTurn(BaseException):
    """The machine was about to record a fact. Like a cancellation, no handler may catch it."""


def scope_of(machine_type: type[Machine[Any]], name: str) -> str:
    if len(name) <= _NAME_LENGTH_MAX and name.isprintable():
        return f"{machine_type.kind}/{name}"
    # Not every database can index such a name.
    return f"{machine_type.kind}#{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()}"


@cache
def _entry_reader(fact_type: Any) -> Callable[[bytes], Entry[Any]]:
    return msgspec.json.Decoder(Entry[fact_type | ClockSetBack]).decode


class Reader:
    """Reads a scope's batches in order, as (time, facts), going on from where it last stopped."""

    def __init__(
        self,
        store: Store,
        machine_type: type[Machine[Any]],
        name: str,
        after: int = 0,
        *,
        entries_a_read: int = ENTRIES_A_READ,
    ) -> None:
        self.scope = scope_of(machine_type, name)
        self._entries_a_read = entries_a_read
        self.seq = after
        self.bytes_read = 0
        self._store = store
        self._decode = _entry_reader(machine_type.fact_type)
        self._page: list[bytes] = []

    def __aiter__(self) -> AsyncIterator[tuple[float, list[Any]]]:
        return self

    async def __anext__(self) -> tuple[float, list[Any]]:
        while True:
            if self._page:
                await trio.lowlevel.checkpoint()
            else:
                self._page = (await self._store.read(self.scope, self.seq, self._entries_a_read))[::-1]
            if not self._page:
                raise StopAsyncIteration
            if (entry := self.take(self._page.pop())).facts:
                return entry.at, entry.facts

    def take(self, stored: bytes) -> Entry[Any]:
        """Step past the next entry, which the caller has fetched."""
        try:
            entry = self._decode(stored)
        except msgspec.DecodeError:
            self._page = []
            raise Unreadable(f"entry {self.seq + 1} of {self.scope}") from None
        self.seq += 1
        self.bytes_read += len(stored)
        return entry


class Replica(Generic[M]):
    """A machine whose state is that of its log up to `seq`, plus its unwritten facts."""

    def __init__(self, store: Store, machine: M, seq: int, snapshot_bytes: int) -> None:
        self.machine = machine
        self._store = store
        self._tail = Reader(store, type(machine), machine.name, seq)
        self.clock = ScopeClock(store, machine, self._tail.scope)
        self._snapshot_seq = seq
        self._snapshot_bytes = self._most_bytes = snapshot_bytes
        self._turns = Turns()
        self._ticket = 0
        self._shared_until = -math.inf
        self._in_doubt = False
        self._holds_deleted_data = False
        self._erased_at = -math.inf

    @classmethod
    async def load(cls, store: Store, machine_type: type[M], name: str) -> Replica[M]:
        scope, machine = scope_of(machine_type, name), machine_type(name)
        try:
            seq, snapshot = await store.load_snapshot(scope) or (0, b"")
            if snapshot:
                await restore_snapshot(machine, snapshot)
        except (Damaged, msgspec.DecodeError, KeyError):
            # A log that is whole needs no snapshot.
            if [first for first, _ in await store.read_kept(scope, 0, 1)] != [1]:
                raise Unreadable(f"the snapshot of {scope}") from None
            seq, snapshot, machine = 0, b"", machine_type(name)
        replica = cls(store, machine, seq, len(snapshot))
        await replica.catch_up()
        replica._shared_until = -math.inf  # Old entries say nothing of who writes now.
        return replica

    @property
    def seq(self) -> int:
        return self._tail.seq

    @property
    def is_large(self) -> bool:
        """Whether it has, or has had, enough in memory to be worth handing back."""
        return self._most_bytes > SNAPSHOT_AFTER_BYTES * _PARTING_SHARE

    @property
    def has_turn(self) -> bool:
        return self._ticket > 0

    def note_other_writer(self) -> None:
        self._shared_until = trio.current_time() + _SHARED_FOR_S

    async def catch_up(self) -> bool:
        """Apply the facts that other writers have appended, and say whether there were any."""
        machine, tail, changed = self.machine, self._tail, False
        assert not machine.unwritten
        while True:
            page = await self._store.read(tail.scope, tail.seq)
            pause_at = tail.bytes_read + _BYTES_BETWEEN_CHECKPOINTS
            for stored in page:
                entry = self._take(stored)
                if entry.facts:
                    changed = True
                    self._replay(entry)
                if tail.bytes_read > pause_at:
                    pause_at = tail.bytes_read + _BYTES_BETWEEN_CHECKPOINTS
                    await trio.lowlevel.checkpoint()
            if is_last_page(page):
                if changed:
                    self.note_other_writer()
                return changed

    def begin_batch(self) -> None:
        """Tell the machine where and when it is, and let it record what has fallen due."""
        self.machine.on_entry(self.seq + 1)
        self.clock.tick()
        self.machine.on_time()

    async def recall(self, numbers: set[int]) -> None:
        machine = self.machine
        for seq in numbers:
            reader = Reader(self._store, type(machine), machine.name, seq - 1, entries_a_read=1)
            if (found := await anext(reader, None)) is None:
                raise Trimmed(f"the log of {reader.scope} no longer reaches entry {seq}")
            machine.recalled[seq] = found

    def should_take_turn(self) -> bool:
        dear = self._snapshot_bytes + self._tail.bytes_read > _CHEAP_TO_LOAD_BYTES
        return bool(self._turns.tickets) or (dear and trio.current_time() < self._shared_until)

    @contextmanager
    def reading_only(self) -> Iterator[None]:
        """Make the machine raise `NeedsTurn` in place of its first change."""

        def refuse(_fact: object) -> NoReturn:
            raise NeedsTurn

        vars(self.machine)["record"] = refuse
        try:
            yield
        finally:
            del vars(self.machine)["record"]

    async def take_turn(self) -> None:
        """Queue behind the other writers, and catch up with them. `write` ends the turn."""
        ticket, news = 0, trio.CancelScope()

        def on_append(seq: int) -> None:
            if seq > self.seq:
                news.cancel()

        with self._store.watching(self._tail.scope, on_append):
            while True:
                # A node that was slow has been passed over, and asks again.
                if ticket not in self._turns.tickets:
                    ticket = await self._ask_for_turn()
                elif (starts_at := self._turns.starts_at(ticket)) <= trio.current_time():
                    self._ticket = ticket
                    return
                else:
                    with news:
                        await trio.sleep_until(starts_at)
                news, before = trio.CancelScope(), self.seq
                await self.catch_up()
                if not ticket and self.seq == before:
                    raise Trimmed(f"the log of {self._tail.scope} no longer reaches entry {before}")

    async def write(self) -> bool:
        """Append the unwritten facts. After False or an error, this replica is wrong and must be dropped."""
        machine, tail = self.machine, self._tail
        facts, machine.unwritten = machine.unwritten, []
        served, self._ticket = self._ticket, 0
        decided_at_seq, self._in_doubt = tail.seq, True
        self._note_deletions(facts)
        encoded = msgspec.Raw(encode(facts))
        while not await self._append((machine.now, encoded, served) if served else (machine.now, encoded)):
            # Requests for turns change nothing, so the batch still holds after them.
            page = await self._store.read(tail.scope, tail.seq)
            if not page or any(self._take(stored).facts for stored in page):
                return False
            served = served or decided_at_seq
        if served:
            self._turns.note_served(served)
        self._in_doubt = False
        return True

    async def snapshot_if_due(self, *, parting: bool = False) -> None:
        if self._in_doubt or self.machine.unwritten or not self._is_snapshot_due(parting):
            return
        try:
            previous = self._snapshot_seq
            await self._save_snapshot()
            # The entries since the snapshot before stay, for the nodes that are still reading them.
            if self._may_trim():
                await self._store.trim(self._tail.scope, previous)
        except StoreError as error:
            # The log is the truth. Without this snapshot, the next load only takes longer.
            logger.warning("the snapshot of %s was not saved: %s", self._tail.scope, error)

    async def erase_if_due(self, *, parting: bool = False) -> None:
        """If this fails or loses a race, it is due again after the next batch."""
        if not self._holds_deleted_data or self._in_doubt or self.machine.unwritten:
            return
        cheap = self._snapshot_bytes < _ERASED_AT_ONCE_BYTES
        if parting or cheap or trio.current_time() > self._erased_at + _ERASE_EVERY_S:
            try:
                await self.erase_history()
            except StoreError as error:
                logger.warning("deleted data is still in the log of %s: %s", self._tail.scope, error)

    async def erase_history(self) -> None:
        """Leave only the state in the store, unless the log is evidence or another node is writing it."""
        if not self._may_trim() or self._turns.tickets:
            return
        # A log keeps its last entry, so that one must say nothing.
        if await self._append((self.machine.now, (), self.seq)):
            await self._save_snapshot()
            await self._store.trim(self._tail.scope, self.seq)
            await self._store.scrub()
            self._holds_deleted_data, self._erased_at = False, trio.current_time()

    def _may_trim(self) -> bool:
        return not (self.machine.keeps_history or self._store.keeps_history)

    async def _save_snapshot(self) -> None:
        tail, snapshot = self._tail, await encode_snapshot(self.machine)
        self._most_bytes = max(self._most_bytes, tail.bytes_read, len(snapshot))
        tail.bytes_read, self._snapshot_bytes = 0, len(snapshot)
        await self._store.save_snapshot(tail.scope, tail.seq, snapshot)
        self._snapshot_seq = tail.seq

    def _is_snapshot_due(self, parting: bool) -> bool:
        tail_bytes = self._tail.bytes_read
        if parting and tail_bytes and self.machine.is_spent():
            # Its state has shrunk, so a new snapshot spares the loading of the old one too.
            return tail_bytes + self._snapshot_bytes > SNAPSHOT_AFTER_BYTES * _PARTING_SHARE
        if parting:
            return tail_bytes > max(SNAPSHOT_AFTER_BYTES, self._snapshot_bytes) * _PARTING_SHARE
        least = SNAPSHOT_AFTER_BYTES * (_HISTORY_FACTOR if self.machine.keeps_history else 1)
        return tail_bytes > max(least, self._snapshot_bytes)

    def _replay(self, entry: Entry[Any]) -> None:
        machine = self.machine
        self.clock.follow(entry.at, entry.facts)
        machine.on_entry(self.seq)
        for fact in entry.facts:
            fact.apply(machine.state, entry.at)
        self._note_deletions(entry.facts)

    def _note_deletions(self, facts: list[Any]) -> None:
        if erasing := self.machine.erasing_facts:
            self._holds_deleted_data |= any(isinstance(fact, erasing) for fact in facts)

    def _take(self, stored: bytes) -> Entry[Any]:
        entry = self._tail.take(stored)
        if entry.served:
            self._turns.note_served(entry.served)
        elif entry.facts:
            self._turns.note_writer_without_ticket()
        else:
            self._turns.note_ticket(self.seq)
        return entry

    async def _append(self, entry: tuple[object, ...]) -> bool:
        tail, stored = self._tail, encode(entry)
        # Counted first, so that the store's announcement of this entry is not taken for another writer's.
        tail.seq += 1
        written = False
        try:
            written = await self._store.append(tail.scope, tail.seq, stored)
        finally:
            tail.seq -= not written
        tail.bytes_read += len(stored) * written
        return written

    async def _ask_for_turn(self) -> int:
        """A ticket, or 0. A request depends on no state, so it need not read what got in before it."""
        request = encode((self.machine.now, ()))
        for seq in range(self.seq + 1, self.seq + 1 + _TICKET_TRIES):
            if await self._store.append(self._tail.scope, seq, request):
                return seq
        return 0
