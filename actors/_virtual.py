"""Virtual time: a clock that jumps from one due item to the next."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")

# Whole ticks, so that 0.1 + 0.2 and 0.3 are the same moment.
_TICKS_A_SECOND = 1_000_000


class Timeline(Generic[T]):
    """Items come out by time, and those due at one moment in the order in which they went in."""

    __slots__ = ("_heap", "_tick", "added", "now")

    def __init__(self) -> None:
        self.now = 0.0
        self.added = 0
        self._tick = 0
        self._heap: list[tuple[int, int, T]] = []

    def __len__(self) -> int:
        return len(self._heap)

    def add(self, delay_s: float, item: T) -> None:
        """Raises `ValueError` unless the delay is zero or more."""
        if not delay_s >= 0:
            raise ValueError(f"a delay must be zero or more, not {delay_s}")
        self.added += 1
        heappush(self._heap, (self._tick + int(delay_s * _TICKS_A_SECOND + 0.5), self.added, item))

    def until(self, end_s: float) -> Iterator[T]:
        """Move to each item that is due by `end_s`, including those added on the way."""
        heap, last_tick = self._heap, round(end_s * _TICKS_A_SECOND)
        while heap and heap[0][0] <= last_tick:
            tick, _, item = heappop(heap)
            if tick != self._tick:
                self._tick = tick
                self.now = tick / _TICKS_A_SECOND
            yield item
