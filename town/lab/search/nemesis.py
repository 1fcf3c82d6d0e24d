"""Choosing faults as a run unfolds, by the habits of a temper."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from random import Random
from typing import Any, Literal

from town.lab import faults as declared
from town.lab.engine import Engine
from town.lab.layers.interfaces import Envelope
from town.lab.layers.transport import LATENCY_S, MemoryTransport
from town.lab.search.behaviours import Behaviours
from town.lab.search.openings import LONG_S
from town.lab.search.strikes import MOMENT_S, PARTITIONED_AGENTS_MAX, Strikes
from town.lab.search.temper import Habit, Temper
from town.trials import Unfolding

_LIES: tuple[Literal["equivocate", "replay", "withhold"], ...] = (
    "equivocate",
    "equivocate",
    "replay",
    "withhold",
)


class Nemesis(Behaviours):
    def __init__(self, unfolding: Unfolding) -> None:
        super().__init__()
        self._temper_seed = unfolding.temper
        self._random = Random(unfolding.dice)
        self._from_s = unfolding.from_s
        self._skip = set(unfolding.skip)
        self._visits = Counter[Hashable]()
        self._weighed: dict[Habit, bool] = {}
        """The habits that this turn has called for, and whether each struck."""
        self._waits: dict[Hashable, float] = {}
        self._timers_set: dict[tuple[str, str], float] = {}

    def attach(self, engine: Engine) -> None:
        super().attach(engine)
        world = engine.world
        assert isinstance(world.layers.transport, MemoryTransport)
        self._strikes = Strikes(engine, world.layers.transport, self._skip)
        self._agents = list(self._roles)
        self._liars = {name for it in world.scenario.may_lie for name in world.roster.members(it)}
        if not self._liars:
            self._skip.add("byzantine")
        if not 1 < len(self._agents) <= PARTITIONED_AGENTS_MAX:
            self._skip.add("partition")
        self._temper = Temper(self._temper_seed, self._skip)
        engine.timers.on_set = self._on_timer

    def on_send(self, envelope: Envelope) -> None:
        super().on_send(envelope)
        strikes = self._strikes
        strikes.before_send()
        if self._world.now >= self._from_s:
            for habit in self._temper.at_turns:
                if habit.early and self._weigh(habit) and habit.action == "crash":
                    self._cut_short(habit, envelope)
            strikes.begin_cuts(envelope)
            for habit in self._temper.at_messages:
                if self._calls_for(habit, self.kind_of(envelope)) and not strikes.is_lost(envelope):
                    self._strike_message(habit, envelope)
        strikes.after_send(envelope)

    def on_turn_over(self) -> None:
        if self._world.now >= self._from_s:
            for habit in self._temper.at_turns:
                self._weigh(habit)
            self._weighed.clear()

    def _on_timer(self, timer: str, delay_s: float) -> None:
        agent, now = self.agent, self._world.now
        if delay_s:
            self._waits[self._roles[agent], round(math.log2(delay_s))] = delay_s
        if now >= self._from_s and self._timers_set.get((agent, timer)) != now:
            self._timers_set[agent, timer] = now
            for habit in self._temper.at_timers:
                if self._calls_for(habit, self.site):
                    self._strikes.late_timer(agent, timer, self._length(habit))

    def _calls_for(self, habit: Habit, place: Hashable) -> bool:
        if not habit.aims_at(place):
            return False
        self._visits[habit, place] += 1
        return self._random.random() < habit.chance_at(self._visits[habit, place])

    def _weigh(self, habit: Habit) -> bool:
        """Strike the agent if its turn so far calls for that. True once this habit has struck it."""
        if habit not in self._weighed:
            has_cause = {"noted": self.has_noted, "changed": self.has_changed}.get(habit.aim, True)
            if not (has_cause and habit.aims_at(site := self.site)):
                return False
            self._weighed[habit] = self._calls_for(habit, site)
            if self._weighed[habit]:
                self._strike_agent(habit)
        return self._weighed[habit]

    def _strike_agent(self, habit: Habit) -> None:
        strikes, length_s = self._strikes, self._length(habit)
        if habit.action == "crash" and habit.style < 0.4:
            strikes.crash(self.agent, MOMENT_S)  # It forgets what was not on its disk, and misses nothing.
            return
        if self._temper.one_outage:
            strikes.mend()
        if habit.action == "crash":
            strikes.crash(self.agent, length_s)
        elif habit.action == "pause":
            strikes.pause(self.agent, length_s)
        else:
            self._partition(habit, length_s)

    def _partition(self, habit: Habit, length_s: float) -> None:
        random, agents, near = self._random, self._agents, {self.agent}
        if habit.style > 0.6:
            near.update(random.sample(agents, random.randint(1, len(agents) // 2)))
        if far := set(agents) - near:
            one_way = 0.45 < habit.style < 0.65
            sides = (far, near) if one_way and random.random() < 0.5 else (near, far)
            self._strikes.cut(*sides, length_s, one_way=one_way)

    def _cut_short(self, habit: Habit, envelope: Envelope) -> None:
        """A crash in the middle of a turn: the disk is written, and not every message has left."""
        if self._random.random() < 0.75 and not self._strikes.is_lost(envelope):
            self._strikes.once(envelope, declared.Drop())

    def _strike_message(self, habit: Habit, envelope: Envelope) -> None:
        strikes, length_s = self._strikes, self._length(habit)
        match habit.action:
            case "drop":
                strikes.once(envelope, declared.Drop())
            case "delay":
                strikes.once(envelope, declared.Delay(delay=length_s))
            case "duplicate":
                strikes.once(envelope, declared.Duplicate(delay=0.0 if habit.style < 0.3 else length_s))
            case "corrupt":
                strikes.once(envelope, declared.Corrupt(field=self._field_of(envelope)))
            case "drop_rate":
                strikes.spell(declared.DropRate(rate=1.0, **self._like(envelope)), length_s)
            case "latency":
                strikes.spell(declared.Latency(jitter=length_s, **self._like(envelope)), length_s)
            case "byzantine" if envelope.sender in self._liars:
                behavior = self._random.choice(_LIES)
                field = self._field_of(envelope) if behavior == "equivocate" else ""
                lie = declared.Byzantine(
                    agent=envelope.sender, behavior=behavior, kind=envelope.kind, field=field
                )
                strikes.spell(lie, length_s)

    def _field_of(self, envelope: Envelope) -> str:
        return self._random.choice([*envelope.body] or [""])

    def _like(self, envelope: Envelope) -> dict[str, Any]:
        """Selectors that match this message, and others."""
        selectors = {"kind": envelope.kind, "sender": envelope.sender, "to": envelope.to}
        return dict(self._random.sample(list(selectors.items()), self._random.choice((1, 2))))

    def _length(self, habit: Habit) -> float:
        """Mostly on the scale of the agents' own timers, whatever that is."""
        random = self._random
        if self._waits and random.random() < 0.85:
            wait_s = random.choice(list(self._waits.values()))
            low, high = habit.waits[0] * wait_s, habit.waits[1] * wait_s
        else:
            low, high = LATENCY_S / 2, LONG_S
        length_s = low * (high / low) ** (random.random() if habit.reach is None else habit.reach)
        return min(max(float(f"{length_s:.2g}"), MOMENT_S), self._world.scenario.max_time)
