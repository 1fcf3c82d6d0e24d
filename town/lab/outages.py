"""The faults that befall an agent, as opposed to its messages: crashes and pauses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter

from town.lab.agent_actor import Resident
from town.lab.faults import Crash, Pause
from town.lab.world import World

_Changes = list[tuple[int, Callable[[], None]]]


class Outages:
    def __init__(self, world: World, residents: Mapping[str, Resident]) -> None:
        self._world = world
        self._residents = residents
        self._open: set[tuple[str, int]] = set()
        self._changes: dict[float, _Changes] = {}

    def arm(self, index: int, fault: Crash | Pause, *, ahead: bool = False) -> None:
        """Arming an outage that is under way only gives it an earlier end.

        `ahead` puts it before all else that is due at its moments, as if it had been armed from the start.
        """
        start, end = fault.window
        for name in self._world.roster.members(fault.agent):
            if (name, index) not in self._open:
                self._changes_at(start, ahead).append((index, partial(self._begin, name, index, fault)))
            if end < math.inf:
                self._changes_at(end, ahead).append((index, partial(self._end, name, index, fault)))

    def _changes_at(self, moment: float, ahead: bool) -> _Changes:
        if moment not in self._changes:
            timeline = self._world.timeline
            add = timeline.add_ahead if ahead else timeline.add
            add(moment - timeline.now, partial(self._make_changes, moment))
        return self._changes.setdefault(moment, [])

    def _make_changes(self, moment: float) -> None:
        """In the order of the faults, whenever each was armed."""
        for _, change in sorted(self._changes.pop(moment), key=itemgetter(0)):
            change()

    def _begin(self, name: str, index: int, fault: Crash | Pause) -> None:
        resident = self._residents[name]
        self._open.add((name, index))
        resident.outages += 1
        if isinstance(fault, Crash):
            resident.crashes += 1
            self._world.record("town", "agent_killed", name, {"faults": [index]})
            resident.ref.kill()
        else:
            self._world.record("town", "agent_paused", name, {"faults": [index]})

    def _end(self, name: str, index: int, fault: Crash | Pause) -> None:
        if (name, index) not in self._open:
            return
        self._open.remove((name, index))
        resident = self._residents[name]
        resident.outages -= 1
        if isinstance(fault, Crash):
            resident.crashes -= 1
            if not resident.crashes:
                self._world.record("town", "agent_restarted", name, {})
        elif not resident.outages:
            self._world.record("town", "agent_resumed", name, {})
        if not resident.outages:
            for item in resident.overdue:
                self._world.timeline.add(0, item)
            resident.overdue.clear()
