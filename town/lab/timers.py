"""A timer's way from an agent to the timeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from town.lab.faults import LateTimer
from town.lab.world import World

Timer = tuple[str, Any]
"""A timer's name and data."""


class Timers:
    def __init__(self, world: World) -> None:
        self.on_set: Callable[[str, float], object] | None = None
        """Told a timer's name and delay, in time to arm a fault for it."""
        self._world = world
        self._late: dict[str, list[tuple[int, LateTimer]]] = {}
        self._matched = Counter[int]()

    def arm(self, index: int, fault: LateTimer) -> None:
        for name in self._world.roster.members(fault.agent):
            self._late.setdefault(name, []).append((index, fault))

    def set(self, agent: str, delay_s: float, timer: Timer) -> None:
        if self.on_set is not None:
            self.on_set(timer[0], delay_s)
        for index, fault in self._late.get(agent, ()):
            if fault.timer in ("", timer[0]) and self._world.now >= fault.start:
                self._matched[index] += 1
                if self._matched[index] == fault.nth:
                    delay_s += fault.delay
                    detail = {"timer": timer[0], "delay": fault.delay, "faults": [index]}
                    self._world.record("town", "timer_delayed", agent, detail)
        self._world.timeline.add(delay_s, (agent, timer))
