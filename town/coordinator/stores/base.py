"""What each database must do to hold the logs. Drivers run off Trio's thread, and know no facts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

FORMAT_VERSION = 2
CHECKSUM_BYTES = 8
ENTRIES_A_READ = 128
BYTES_A_READ = 16 << 20

Place = tuple[str, int]
"""A scope, and the number of an entry in its log."""
Row = tuple[str, int, bytes]
T = TypeVar("T")
Work = Coroutine[Any, Any, T] | Callable[[], T]
"""A coroutine for the asyncio thread, or a function that blocks, for a thread of its own."""

PROBE = "store/probe"
"""The snapshot that a test of writing leaves. It has no log, so it is never listed or copied."""

READ_IN_SQL = f"""
WITH sizes AS (
    SELECT seq, length(entry) AS size FROM log WHERE scope = $1 AND seq > $2
    ORDER BY seq LIMIT $3
), offsets AS (SELECT seq, sum(size) OVER (ORDER BY seq) - size AS before FROM sizes)
SELECT seq, entry FROM log WHERE scope = $1 AND seq > $2
AND seq <= (SELECT max(seq) FROM offsets WHERE before < {BYTES_A_READ}) ORDER BY seq
"""


class StoreError(Exception):
    """The store did not answer, or could not write. A write may have happened all the same.

    Its text holds no credentials.
    """


class Trimmed(StoreError):
    """The entries asked for are gone. The scope's snapshot covers them."""


class Damaged(StoreError):
    """What is stored is not what was written."""


class Listener(Protocol):
    def heard(self, scope: str, seq: int) -> None:
        """Some process appended this entry."""

    async def look_again(self) -> None:
        """Appends may have gone unheard."""


class Driver(ABC):
    """No method tries a write twice: a repeat of one that landed would look like a lost race."""

    @abstractmethod
    async def open(self, *, create: bool) -> None:
        """Connect, and refuse untouched a store that is foreign, newer, or missing and not to be created.

        With `create`, the store is going to be written, so an older format is raised to this one.
        """

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def hang_up(self) -> None:
        """The server has gone quiet: fail the calls in flight, and connect afresh for the next."""

    @abstractmethod
    async def is_replica(self) -> bool:
        """Whether the server that answers takes no writes, as a primary does once it has been replaced."""

    @abstractmethod
    async def time(self) -> float | None:
        """The server's clock, or None if it is this machine's."""

    @abstractmethod
    async def follow(self, listener: Listener) -> None:
        """Report other processes' appends for ever. Raises when the connection is lost."""

    @abstractmethod
    def append(self, rows: list[Row]) -> Work[set[Place]]:
        """In one durable write, add each row that directly follows its log's last entry, and name those."""

    @abstractmethod
    def extend(self, scope: str, entries: list[tuple[int, bytes]]) -> Work[None]:
        """Add numbered entries with no check, to a store that nothing serves."""

    @abstractmethod
    def read(self, scope: str, after: int, count: int) -> Work[list[tuple[int, bytes]]]:
        """Numbered entries in order, stopping once there are `count`, or `BYTES_A_READ`."""

    @abstractmethod
    async def heads(self, scopes: list[str] | None) -> dict[str, int]:
        """At one instant, the last entry's number in each of these logs that exists, or in all."""

    @abstractmethod
    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None: ...

    @abstractmethod
    def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> Work[None]: ...

    @abstractmethod
    def trim(self, scope: str, before: int) -> Work[None]: ...

    @abstractmethod
    def delete(self, scope: str) -> Work[None]: ...

    @abstractmethod
    def probe(self, size: int) -> Work[None]:
        """Durably write this many bytes as the snapshot of `PROBE`."""

    def scrub(self) -> Work[None]:
        """Clear what has been deleted out of the database's files, where that is up to Town."""
        return lambda: None


def is_last_page(entries: list[bytes]) -> bool:
    """Whether the read that gave these reached the end of the log."""
    size = sum(map(len, entries)) + CHECKSUM_BYTES * len(entries)
    return len(entries) < ENTRIES_A_READ and size < BYTES_A_READ


def check_format(version: int | None, *, occupied: bool, create: bool) -> None:
    """`version` is None where Town has made no store. `occupied` says that something else is there."""
    if version is None and occupied:
        raise StoreError("this database is not a Town store")
    if version is None and not create:
        raise StoreError("there is no Town store here")
    if version is not None and version > FORMAT_VERSION:
        raise StoreError(f"its format, {version}, is newer than this Town reads. Upgrade Town")


def may_lose_writes(reason: str) -> StoreError:
    return StoreError(
        f"it may lose acknowledged writes: {reason}. To accept that, add allow_data_loss=true to its query"
    )
