"""One timer for all of a tree's deadlines. Few are ever reached, so setting one must cost next to nothing."""

import math
from collections.abc import Callable
from heapq import heapify, heappop, heappush

import trio

_CLEARED_MAX = 1000


class Alarms:
    __slots__ = ("_actions", "_earliest", "_order", "_serial", "_sleep")

    def __init__(self) -> None:
        self._actions: dict[int, Callable[[], object]] = {}
        self._order: list[tuple[float, int]] = []
        """A heap, in which alarms that were cleared stay until they are in the way."""
        self._serial = 0
        self._earliest = math.inf
        self._sleep = trio.CancelScope()

    def set(self, due: float, action: Callable[[], object]) -> int:
        """Call `action` at `due` on Trio's clock, unless the returned key is cleared first."""
        key = self._serial = self._serial + 1
        self._actions[key] = action
        if len(self._order) > 2 * len(self._actions) + _CLEARED_MAX:
            self._order = [entry for entry in self._order if entry[1] in self._actions]
            heapify(self._order)
        heappush(self._order, (due, key))
        if due < self._earliest:
            self._earliest = self._sleep.deadline = due
        return key

    def clear(self, key: int) -> None:
        self._actions.pop(key, None)

    @trio.lowlevel.enable_ki_protection
    async def ring(self) -> None:
        """Runs for as long as the tree does."""
        while True:
            with self._sleep:
                await trio.sleep_forever()
            now = trio.current_time()
            while self._order and (self._order[0][0] <= now or self._order[0][1] not in self._actions):
                if action := self._actions.pop(heappop(self._order)[1], None):
                    action()
            self._earliest = self._order[0][0] if self._order else math.inf
            self._sleep = trio.CancelScope(deadline=self._earliest)
