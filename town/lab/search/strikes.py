"""Adding faults to a run that is under way, so that each fires, and a plain run of them goes the same way.

A declared fault is in force for the whole of its first moment. One that is added here comes in the middle of
a moment, so it may not cover anything that has already happened in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Set

from msgspec.structs import replace

from town.lab import faults as declared
from town.lab.engine import PROBE_FAULTS_MAX, Engine
from town.lab.layers.interfaces import Envelope
from town.lab.layers.transport import MemoryTransport

MOMENT_S = 0.001
PARTITIONED_AGENTS_MAX = 200
"""A partition lists every agent, so a larger town gets none."""
_ONCE_FAULTS_MAX = PROBE_FAULTS_MAX * 3 // 4
"""Past this many faults, the room that is left is kept for outages and spells."""

_Once = declared.Drop | declared.Duplicate | declared.Delay | declared.Corrupt
_Spell = declared.DropRate | declared.Latency | declared.Byzantine


class Strikes:
    def __init__(self, engine: Engine, transport: MemoryTransport, skip: Set[str]) -> None:
        self.faults = engine.world.scenario.faults
        self._engine = engine
        self._world = engine.world
        self._transport = transport
        self._skip = skip
        self._moment = -1.0
        self._sent_now = Counter[tuple[str, str, str]]()
        self._is_dropped = False
        self._cuts_to_come: list[declared.Partition] = []

    def after(self, seconds: float) -> float:
        return round(self._world.now + seconds, 6)

    def before_send(self) -> None:
        self._is_dropped = False
        if self._moment != self._world.now:
            self._moment, self._sent_now = self._world.now, Counter()

    def after_send(self, envelope: Envelope) -> None:
        self._sent_now[envelope.kind, envelope.sender, envelope.to] += 1

    def is_lost(self, envelope: Envelope) -> bool:
        return self._is_dropped or self._transport.blocks(envelope.sender, envelope.to, envelope.kind)

    def once(self, envelope: Envelope, fault: _Once) -> None:
        """Strike this message alone."""
        kind, sender, to = envelope.kind, envelope.sender, envelope.to
        fault = replace(fault, kind=kind, sender=sender, to=to, start=self._world.now)
        if len(self.faults) < _ONCE_FAULTS_MAX and self._add(fault):
            self._is_dropped = isinstance(fault, declared.Drop)
            self.faults[-1] = replace(fault, nth=self._sent_now[kind, sender, to] + 1)

    def spell(self, fault: _Spell, length_s: float) -> None:
        """Strike from now on. The fault must match the message that is being sent."""
        source = fault.agent if isinstance(fault, declared.Byzantine) else fault.sender
        if not any(
            fault.kind in ("", kind) and source in ("", sender) and fault.to in ("", to)
            for kind, sender, to in self._sent_now
        ):
            self._add(replace(fault, start=self._world.now, end=self.after(length_s)))

    def cut(self, near: Set[str], far: Set[str], length_s: float, *, one_way: bool = False) -> None:
        """The partition begins with the first message that it stops, if there is one in time."""
        groups, heal = [sorted(near), sorted(far)], self.after(length_s)
        self._cuts_to_come.append(declared.Partition(groups=groups, heal=heal, one_way=one_way))

    def begin_cuts(self, envelope: Envelope) -> None:
        now = self._world.now
        self._cuts_to_come = [cut for cut in self._cuts_to_come if now < cut.window[1]]
        for cut in self._cuts_to_come:
            if _severs(cut, envelope.sender, envelope.to) and not self.is_lost(envelope):
                if any(_severs(cut, sender, to) for _, sender, to in self._sent_now):
                    self.once(envelope, declared.Drop())
                else:
                    self._cuts_to_come.remove(cut)
                    self._add(replace(cut, start=now))
                return

    def crash(self, agent: str, length_s: float) -> None:
        self._stop(
            declared.Crash(agent=agent, at=self.after(MOMENT_S), restart=self.after(MOMENT_S + length_s))
        )

    def pause(self, agent: str, length_s: float) -> None:
        self._stop(
            declared.Pause(agent=agent, at=self.after(MOMENT_S), resume=self.after(MOMENT_S + length_s))
        )

    def late_timer(self, agent: str, timer: str, delay_s: float) -> None:
        """Strike the timer that is being set, which must be the agent's first of that name in this moment."""
        self._add(declared.LateTimer(agent=agent, timer=timer, start=self._world.now, delay=delay_s))

    def mend(self) -> None:
        """End every partition, crash and pause that has begun."""
        end, self._cuts_to_come = self.after(MOMENT_S), []
        for index, fault in enumerate(self.faults):
            start, due = fault.window
            if (key := _END_KEYS.get(type(fault))) and start <= self._world.now and end < due:
                self.faults[index] = replace(fault, **{key: end})
                self._arm(index)

    def _stop(self, outage: declared.Crash | declared.Pause) -> None:
        if outage.at < self._world.scenario.max_time and not any(
            isinstance(it, declared.Crash | declared.Pause)
            and it.agent == outage.agent
            and it.window[1] >= outage.at
            for it in self.faults
        ):
            self._add(outage)

    def _add(self, fault: declared.Fault) -> bool:
        if len(self.faults) >= PROBE_FAULTS_MAX or fault.action in self._skip:
            return False
        self.faults.append(fault)
        self._arm(len(self.faults) - 1)
        return True

    def _arm(self, index: int) -> None:
        if isinstance(fault := self.faults[index], declared.NetworkFault):
            self._transport.arm(index, fault)
        else:
            self._engine.arm(index, fault, ahead=True)


_END_KEYS: dict[type, str] = {declared.Partition: "heal", declared.Crash: "restart", declared.Pause: "resume"}


def _severs(cut: declared.Partition, sender: str, to: str) -> bool:
    near, far = cut.groups
    return (sender in near and to in far) or (not cut.one_way and sender in far and to in near)
