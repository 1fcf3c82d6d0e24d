"""What a store promises: for each scope, an append-only log and its latest snapshot."""

import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import trio

from town.coordinator.stores.address import Address
from town.coordinator.stores.base import (
    BYTES_A_READ,
    ENTRIES_A_READ,
    Damaged,
    Driver,
    Place,
    StoreError,
    T,
    Trimmed,
    Work,
)
from town.coordinator.stores.bridge import Bridge, open_bridge
from town.coordinator.stores.checksums import checked, with_checksum
from town.coordinator.stores.follower import Follower

Watcher = Callable[[int], object]

_APPENDS_AT_ONCE = 256
_BYTES_AT_ONCE = 32 << 20
# For work that grows with the data. A server that hangs meanwhile is caught by the follower.
_BULK_TIMEOUT_S = 600.0
_CLOSE_TIMEOUT_S = 10.0


@dataclass
class _Append:
    place: Place
    entry: bytes
    done: trio.Event = field(default_factory=trio.Event)
    outcome: bool | StoreError = False


class Store:
    """Entries are numbered from 1, with no gaps. Any method may raise `StoreError`."""

    def __init__(self, address: Address, driver: Driver, bridge: Bridge) -> None:
        self.address = address
        self.keeps_history = False
        """True stops every trim, for a store whose logs will be read as evidence."""
        self._driver = driver
        self._bridge = bridge
        self._watchers: dict[str, list[Watcher]] = {}
        self._appends: list[_Append] = []
        self._writing = False
        self._failed_bytes = 0
        """The size of the last append that failed, until a write of that size has succeeded."""
        self._follower = Follower(address, driver, self._watchers, self._announce_soon)

    def now(self) -> float:
        """The time by the store's clock, so that nodes whose own clocks differ agree on it."""
        offset_s = self._follower.clock_offset_s
        return time.time() if offset_s is None else time.monotonic() + offset_s

    async def read_clock(self) -> bool:
        """Ask the server for the time, as is done each second anyway. False if it was too slow to trust."""
        return self._follower.clock_offset_s is None or await self._run(self._follower.set_clock())

    async def probe(self) -> None:
        """Raises `StoreError` unless the store takes a write. A full disk may still take a small one."""
        size = self._failed_bytes
        await self._run(self._driver.probe(min(size, BYTES_A_READ)))
        if size == self._failed_bytes:
            self._failed_bytes = 0

    async def append(self, scope: str, seq: int, entry: bytes) -> bool:
        """Durably write the entry that follows `seq - 1`. False means that the log does not end there."""
        append = _Append((scope, seq), with_checksum(scope, seq, entry))
        self._appends.append(append)
        if not self._writing:
            self._write_next_group()
        await append.done.wait()
        if isinstance(append.outcome, StoreError):
            raise append.outcome
        return append.outcome

    async def read(self, scope: str, after: int, count: int = ENTRIES_A_READ) -> list[bytes]:
        """The next few entries after number `after`, or none at the end of the log. Raises `Trimmed`."""
        numbered = await self.read_kept(scope, after, count)
        if numbered and numbered[0][0] != after + 1:
            raise Trimmed(f"the log of {scope} now starts at entry {numbered[0][0]}")
        if numbered and numbered[-1][0] != after + len(numbered):
            raise Damaged(f"the log of {scope} is damaged: an entry after number {after + 1} is missing")
        return [entry for _, entry in numbered]

    async def read_kept(self, scope: str, after: int, count: int = ENTRIES_A_READ) -> list[tuple[int, bytes]]:
        """As `read`, with each entry's number, and passing over what has been trimmed."""
        page = await self._run(self._driver.read(scope, after, count))
        return [(seq, checked(scope, seq, stored)) for seq, stored in page]

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        """The latest snapshot, after the number of the last entry that it includes."""
        if found := await self._run(self._driver.load_snapshot(scope), _BULK_TIMEOUT_S):
            return found[0], await trio.to_thread.run_sync(checked, scope, *found, "the snapshot at entry")
        return None

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        """Keep the snapshot, unless a later one is already kept or the log has been deleted."""
        stored = await trio.to_thread.run_sync(with_checksum, scope, seq, snapshot)
        await self._run(self._driver.save_snapshot(scope, seq, stored), _BULK_TIMEOUT_S)

    async def heads(self, scopes: list[str] | None = None) -> dict[str, int]:
        """At one instant, the last entry's number in each of these logs that exists, or in all."""
        return await self._run(self._driver.heads(scopes), _BULK_TIMEOUT_S if scopes is None else None)

    async def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> None:
        """Add numbered entries with no check. It is for filling a store that nothing serves."""
        stored = [(seq, with_checksum(scope, seq, entry)) for seq, entry in entries]
        await self._run(self._driver.extend(scope, stored), _BULK_TIMEOUT_S)

    async def trim(self, scope: str, before: int) -> None:
        """Drop the entries before number `before`, which a saved snapshot must include."""
        await self._run(self._driver.trim(scope, before), _BULK_TIMEOUT_S)

    async def delete(self, scope: str) -> None:
        await self._run(self._driver.delete(scope), _BULK_TIMEOUT_S)

    async def scrub(self) -> None:
        """Clear what has been trimmed or deleted out of the database's files, where that is up to Town."""
        await self._run(self._driver.scrub(), _BULK_TIMEOUT_S)

    @contextmanager
    def watching(self, scope: str, watcher: Watcher) -> Iterator[None]:
        """Call `watcher(seq)` after any process appends to the scope. Calls may repeat, merge or be late."""
        watchers = self._watchers.setdefault(scope, [])
        watchers.append(watcher)
        try:
            yield
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[scope]

    def _announce(self, scope: str, seq: int) -> None:
        for watcher in self._watchers.get(scope, ()):
            watcher(seq)

    def _announce_soon(self, scope: str, seq: int) -> None:
        self._bridge.call_soon(self._announce, scope, seq)

    def _write_next_group(self) -> None:
        """Appends from all scopes share one statement, and so one flush to disk."""
        group, self._writing = self._next_group(), True
        # Of two appends with one number, the first is tried.
        tried = {append.place: append for append in reversed(group)}
        # In order, so that two nodes never each hold a row that the other waits for.
        rows = [(*place, tried[place].entry) for place in sorted(tried)]
        done = partial(self._end_group, group, tried)
        self._bridge.submit(self._driver.append(rows), self.address.timeout_s, done)

    def _end_group(
        self, group: list[_Append], tried: dict[Place, _Append], written: set[Place] | Exception
    ) -> None:
        if isinstance(written, Exception):
            self._failed_bytes = sum(len(append.entry) for append in group)
            for append in group:
                append.outcome = self._explain(written)
        else:
            for place in written:
                tried[place].outcome = True
                self._announce(*place)
        for append in group:
            append.done.set()
        self._writing = False
        if self._appends:
            self._write_next_group()

    def _next_group(self) -> list[_Append]:
        count = size = 0
        for append in self._appends[:_APPENDS_AT_ONCE]:
            if size < _BYTES_AT_ONCE:
                count, size = count + 1, size + len(append.entry)
        group, self._appends = self._appends[:count], self._appends[count:]
        return group

    async def _run(self, work: Work[T], timeout_s: float | None = None) -> T:
        """If cancelled, the work still runs to its end."""
        outcomes: list[Any] = []
        done = trio.Event()

        def finish(outcome: T | Exception) -> None:
            outcomes.append(outcome)
            done.set()

        self._bridge.submit(work, timeout_s or self.address.timeout_s, finish)
        await done.wait()
        # A client library whose connection breaks under it can raise anything.
        if isinstance(outcome := outcomes.pop(), Exception):
            raise self._explain(outcome)
        return cast(T, outcome)

    def _explain(self, error: Exception) -> StoreError:
        """The daemon's callers are shown this, so it names neither the server nor its users."""
        if isinstance(error, TimeoutError):
            return StoreError("it did not answer in time")
        for cause in (error, error.__context__):
            if isinstance(cause, OSError) and type(cause).__module__ == "builtins" and cause.errno:
                return StoreError(os.strerror(cause.errno))
        first_line = str(error).partition("\n")[0].rstrip(".")
        return StoreError(self.address.withhold(first_line or type(error).__name__))


@asynccontextmanager
async def run_store(address: Address, driver: Driver, *, create: bool) -> AsyncIterator[Store]:
    async with open_bridge() as bridge:
        store = Store(address, driver, bridge)
        try:
            await store._run(driver.open(create=create))
            await store._run(store._follower.set_clock())
            bridge.start(store._follower.run(writing=create))
            yield store
        finally:
            store._appends.clear()
            with trio.CancelScope(shield=True), suppress(StoreError):
                await store._run(bridge.cancel_all(), _CLOSE_TIMEOUT_S)
                await store._run(lambda: None)  # Whatever was started before it has ended.
                await store._run(driver.close(), _CLOSE_TIMEOUT_S)
