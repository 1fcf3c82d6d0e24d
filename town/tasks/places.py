"""Sharing the sandbox's workers among identities, so that some with runaway tasks leave room for the rest."""

import math
from collections import Counter
from contextlib import nullcontext

import trio

from town.tasks.sandbox.pool import WORKERS_MAX

SHARED_PLACES = WORKERS_MAX // 2


class Places:
    """Every identity has one place of its own. Its others are shared, and go to whoever has fewest."""

    def __init__(self, each_max: int) -> None:
        self._each_max = each_max
        self._shared = max(SHARED_PLACES, each_max - 1)
        self._held = Counter[str]()
        self._waiting: dict[str, dict[trio.Event, None]] = {}

    async def take_within(self, identity: str, timeout_s: float) -> bool:
        """With no timer and no pass through the scheduler, unless it has to wait."""
        if timeout_s <= 0:
            return False
        if self._has_room(identity):
            self._take(identity)
            return True
        granted = trio.Event()
        self._waiting.setdefault(identity, {})[granted] = None
        try:
            with trio.move_on_after(timeout_s) if timeout_s < math.inf else nullcontext():
                await granted.wait()
        except BaseException:
            if granted.is_set():
                self.give_back(identity)
            raise
        finally:
            if not granted.is_set():
                self._stop_waiting(identity, granted)
        return granted.is_set()

    def give_back(self, identity: str) -> None:
        self._held[identity] -= 1
        if self._held[identity]:
            self._shared += 1
        else:
            del self._held[identity]
        heir = min(filter(self._has_room, self._waiting), key=self._held.__getitem__, default=None)
        if heir is not None:
            granted = next(iter(self._waiting[heir]))
            self._stop_waiting(heir, granted)
            self._take(heir)
            granted.set()

    def _has_room(self, identity: str) -> bool:
        held = self._held[identity]
        return not held or (held < self._each_max and self._shared > 0)

    def _take(self, identity: str) -> None:
        self._shared -= identity in self._held
        self._held[identity] += 1

    def _stop_waiting(self, identity: str, granted: trio.Event) -> None:
        del self._waiting[identity][granted]
        if not self._waiting[identity]:
            del self._waiting[identity]


class Turn:
    """A hold on one of an identity's places. It is given back while others are waited for."""

    def __init__(self, places: Places, identity: str) -> None:
        self._places, self._identity = places, identity
        self._held = False

    async def take_within(self, timeout_s: float) -> bool:
        if not self._held and await self._places.take_within(self._identity, timeout_s):
            self.give_back()  # Another of the task's fetches may have taken a place meanwhile.
            self._held = True
        return self._held

    def give_back(self) -> None:
        if self._held:
            self._held = False
            self._places.give_back(self._identity)
