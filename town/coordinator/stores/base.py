"""What a store promises: for each scope, an append-only log and its latest snapshot."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Watcher = Callable[[int], object]


class StoreError(Exception):
    """The store did not answer, or could not write. A write may have happened all the same.

    Its text holds no credentials.
    """


class Store(ABC):
    """Entries are numbered from 1, with no gaps. Every method may raise `StoreError`."""

    def __init__(self) -> None:
        self._watchers: dict[str, list[Watcher]] = {}

    @abstractmethod
    async def append(self, scope: str, seq: int, entry: bytes) -> bool:
        """Durably write the entry that follows `seq - 1`. False means that another writer got there first."""

    @abstractmethod
    async def read(self, scope: str, after: int) -> list[bytes]:
        """The next few entries after number `after`. An empty list is the end of the log."""

    @abstractmethod
    async def load_snapshot(self, scope: str) -> tuple[int, bytes] | None:
        """The latest snapshot, after the number of the last entry that it includes."""

    @abstractmethod
    async def save_snapshot(self, scope: str, seq: int, snapshot: bytes) -> None:
        """Keep the snapshot, unless a later one is already kept."""

    @contextmanager
    def watching(self, scope: str, watcher: Watcher) -> Iterator[None]:
        """Call `watcher(seq)` after appends to the scope. It is a hint: other processes' may be missed."""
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
