"""What a store promises: for each scope, an append-only log and its latest snapshot."""

import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import trio

from actors import open_background
from town.coordinator.stores.address import Address
from town.coordinator.stores.base import Driver, Place, StoreError, Trimmed
from town.coordinator.stores.bridge import Bridge, open_bridge
from town.coordinator.stores.follower import Follower

T = TypeVar("T")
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
    """Entries are numbered from 1, with no gaps. Every method may raise `StoreError`, and none hangs."""

    def __init__(self, address: Address, driver: Driver, bridge: Bridge) -> None:
        self.address = address
        self.keeps_history = False
        """True stops every trim, for a store whose logs will be read as evidence."""
        self._driver = driver
        self._bridge = bridge
        self._watchers: dict[str, list[Watcher]] = {}
        self._appends: list[_Append] = []
        self._work = trio.lowlevel.ParkingLot()
        self._follower = Follower(address, driver, self._watchers, self._announce_soon)

    def now(self) -> float:
        """The time by the store's clock, so that nodes whose own clocks differ agree on it."""
        offset_s = self._follower.clock_offset_s
        return time.time() if offset_s is None else time.monotonic() + offset_s

    async def append(self, scope: str, seq: int, entry: bytes) -> bool:
        """Durably write the entry that follows `seq - 1`. False means that the log does not end there."""
        append = _Append((scope, seq), entry)
        self._appends.append(append)
        self._work.unpark()
        await append.done.wait()
        if isinstance(append.outcome, StoreError):
            raise StoreError(*append.outcome.args)
        return append.outcome

    async def read(self, scope: str, after: int) -> list[bytes]:
        """The next few entries after number `after`, or none at the end of the log. Raises `Trimmed`."""
        numbered = await self.read_kept(scope, after)
        if numbered and numbered[0][0] != after + 1:
            raise Trimmed(f"the log of {scope} now starts at entry {numbered[0][0]}")
        return [entry for _, entry in numbered]

    async def read_kept(self, scope: str, after: int) -> list[tuple[int, bytes]]:
        """As `read`, with each entry's number, and passing over what has been trimmed."""
        return await self._run(self._driver.read(scope, after))

    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        """The latest snapshot, after the number of the last entry that it includes."""
        return await self._run(self._driver.load_snapshot(scope), _BULK_TIMEOUT_S)

    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        """Keep the snapshot, unless a later one is already kept or the log has been deleted."""
        await self._run(self._driver.save_snapshot(scope, seq, snapshot), _BULK_TIMEOUT_S)

    async def heads(self, scopes: list[str] | None = None) -> dict[str, int]:
        """At one instant, the last entry's number in each of these logs that exists, or in all."""
        return await self._run(self._driver.heads(scopes), _BULK_TIMEOUT_S if scopes is None else None)

    async def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> None:
        """Add numbered entries with no check. It is for filling a store that nothing serves."""
        await self._run(self._driver.extend(scope, entries), _BULK_TIMEOUT_S)

    async def trim(self, scope: str, before: int) -> None:
        """Drop the entries before number `before`, which a saved snapshot must include."""
        await self._run(self._driver.trim(scope, before), _BULK_TIMEOUT_S)

    async def delete(self, scope: str) -> None:
        await self._run(self._driver.delete(scope), _BULK_TIMEOUT_S)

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

    async def _write_appends(self) -> None:
        """Appends from all scopes share one statement, and so one flush to disk."""
        while True:
            while not self._appends:
                await self._work.park()
            group = self._next_group()
            # Of two appends with one number, the first is tried.
            tried = {append.place: append for append in reversed(group)}
            # In order, so that two nodes never each hold a row that the other waits for.
            rows = [(*place, tried[place].entry) for place in sorted(tried)]
            try:
                written = await self._run(self._driver.append(rows))
            except StoreError as error:
                for append in group:
                    append.outcome = error
            else:
                for place in written:
                    tried[place].outcome = True
                    self._announce(*place)
            for append in group:
                append.done.set()

    def _next_group(self) -> list[_Append]:
        count = size = 0
        for append in self._appends[:_APPENDS_AT_ONCE]:
            if size < _BYTES_AT_ONCE:
                count, size = count + 1, size + len(append.entry)
        group, self._appends = self._appends[:count], self._appends[count:]
        return group

    async def _run(self, work: Coroutine[Any, Any, T], timeout_s: float | None = None) -> T:
        try:
            return await self._bridge.run(work, timeout_s or self.address.timeout_s)
        except TimeoutError:
            raise StoreError("it did not answer in time") from None
        except Exception as error:  # A client library whose connection breaks under it can raise anything.
            raise StoreError(self._explain(error)) from None

    def _explain(self, error: Exception) -> str:
        """The daemon's callers are shown this, so it names neither the server nor its users."""
        for cause in (error, error.__context__):
            if isinstance(cause, OSError) and type(cause).__module__ == "builtins" and cause.errno:
                return os.strerror(cause.errno)
        return self.address.withhold(str(error).partition("\n")[0].rstrip(".") or type(error).__name__)


@asynccontextmanager
async def run_store(address: Address, driver: Driver, *, create: bool) -> AsyncIterator[Store]:
    async def close() -> None:
        await bridge.cancel_all()
        await driver.close()

    async with open_bridge() as bridge:
        store = Store(address, driver, bridge)
        try:
            await store._run(driver.open(create=create))
            await store._run(store._follower.set_clock())
            bridge.start(store._follower.run())
            async with open_background() as nursery:
                nursery.start_soon(store._write_appends)
                yield store
        finally:
            with trio.CancelScope(shield=True), suppress(StoreError):
                await store._run(close(), _CLOSE_TIMEOUT_S)
