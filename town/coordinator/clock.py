"""A scope's time. It follows the store's clock, and goes back only by a fact that its log keeps."""

import logging
import time
from typing import Any

from town.coordinator.machine import ClockSetBack, Machine
from town.coordinator.stores import Store

# Nodes differ a little on the store's time. A scope waits out so small a step.
_SLACK_S = 1.0

logger = logging.getLogger("town.coordinator")


class ScopeClock:
    def __init__(self, store: Store, machine: Machine[Any], scope: str) -> None:
        self._store, self._machine, self._scope = store, machine, scope
        self._set_at = time.monotonic()
        self._is_sure = False

    def follow(self, at: float, facts: list[Any]) -> None:
        """Take the time of an entry in the log."""
        self._set(at if type(facts[0]) is ClockSetBack else max(self._machine.now, at))

    async def check(self) -> None:
        """What looks like a step of the store's clock may be only an old or a slow reading of it."""
        self._is_sure = abs(self._step_s()) > _SLACK_S and await self._store.read_clock()

    def tick(self) -> None:
        """Take the store's time, for a batch."""
        if self._is_sure and (step_s := self._step_s()) < -_SLACK_S:
            self._machine.record(ClockSetBack(-step_s))
            logger.warning("the clock was set back by %.0f s, and %s follows it", -step_s, self._scope)
            self._set(self._store.now())
        else:
            self._set(max(self._machine.now, self._store.now()))

    def _set(self, now: float) -> None:
        self._machine.now, self._set_at = now, time.monotonic()

    def _step_s(self) -> float:
        """How far the store's time is from where the scope's would be by now."""
        # In this order, a pause of the process cannot look like a step back.
        expected = self._machine.now + time.monotonic() - self._set_at
        return self._store.now() - expected
