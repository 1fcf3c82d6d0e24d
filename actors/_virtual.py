"""Virtual time: a clock that jumps from one due item to the next."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

T = TypeVar("T")

# Whole ticks, so that 0.1 + 0.2 and 0.3 are the same moment.
_TICKS_A_SECOND = 1_000_000


class Timeline(Generic[T]):
    """Items come out by time, and those due at one moment in the order in which they went in."""

    __slots__ = ("_due", "_moments", "_tick", "added", "now")

    def __init__(self) -> None:
        self.now = 0.0
        self.added = 0
        self._tick = 0
        # Many items share a moment, so only the moments are kept in order.
        self._moments: list[int] = []
        self._due: dict[int, list[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._due)

    def add(self, delay_s: float, item: T) -> None:
        """Raises `ValueError` unless the delay is zero or more."""
        if not delay_s >= 0:
            raise ValueError(f"a delay must be zero or more, not {delay_s}")
        self.added += 1
        tick = self._tick + int(delay_s * _TICKS_A_SECOND + 0.5)
        if (items := self._due.get(tick)) is None:
            self._due[tick] = [item]
            heappush(self._moments, tick)
        else:
            items.append(item)

    def add_ahead(self, delay_s: float, item: T) -> None:
        """As `add`, but before the items that are already waiting for that moment."""
        self.add(delay_s, item)
        items = self._due[self._tick + int(delay_s * _TICKS_A_SECOND + 0.5)]
        items.insert(0, items.pop())

    def until(self, end_s: float) -> Iterator[T]:
        """Move to each item that is due by `end_s`, including those added on the way."""
        last_tick = round(end_s * _TICKS_A_SECOND)
        while self._moments and self._moments[0] <= last_tick:
            self._tick = heappop(self._moments)
            self.now = self._tick / _TICKS_A_SECOND
            yield from self._due.pop(self._tick)
