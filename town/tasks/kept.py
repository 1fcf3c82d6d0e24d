"""What a node keeps in memory for whoever has called lately."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

import trio

K = TypeVar("K")
V = TypeVar("V")

IDLE_S = 30.0


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V
    users: int = 0
    fresh: bool = True


class Kept(Generic[K, V]):
    def __init__(self, make: Callable[[], V]) -> None:
        self._make = make
        self._entries: dict[K, _Entry[V]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    @contextmanager
    def using(self, key: K) -> Iterator[V]:
        """Everyone inside such a block for one key has the same value."""
        entry = self._entries.get(key) or self._entries.setdefault(key, _Entry(self._make()))
        entry.users += 1
        try:
            yield entry.value
        finally:
            entry.users -= 1
            entry.fresh = True

    def forget(self, key: K) -> None:
        """A value that is in use stays until it is idle."""
        if (entry := self._entries.get(key)) and not entry.users:
            del self._entries[key]

    async def forget_the_idle(self) -> NoReturn:
        while True:
            await trio.sleep(IDLE_S)
            self._entries = {key: it for key, it in self._entries.items() if it.users or it.fresh}
            for entry in self._entries.values():
                entry.fresh = False
