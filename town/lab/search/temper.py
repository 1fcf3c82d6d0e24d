"""What the nemesis is inclined to do in one run: a few habits, each a fault and the places that call for it.

A run has only some kinds of fault, so that one kind cannot always mask what another would show. A habit is
repeated, since a deep bug often needs the same blow at the same step more than once.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Literal

Aim = Literal["any", "some", "noted", "changed"]
"""Every place; some, drawn by lot; or the turns that put something on record, or also those that remember."""

# By action, how often it is drawn.
_AT_MESSAGES = {
    "drop": 3,
    "drop_rate": 0.5,
    "delay": 3,
    "duplicate": 3,
    "latency": 0.5,
    "corrupt": 0.3,
    "byzantine": 4,
}
_AT_TURNS = {"partition": 4, "crash": 5, "pause": 0.7}
_WEIGHTS = _AT_MESSAGES | _AT_TURNS | {"late_timer": 0.5}

_HABIT_COUNTS = (1, 2, 3, 3, 4, 5, 6)
_STAMINAS = (3, 10, math.inf)
_MESSAGE_RATES = (0.15, 0.3, 0.5, 0.8)
_TURN_RATES = (0.3, 0.6, 0.9)
# Each aim, with what it does to the rate. The wider it is, the lighter its hand.
_MESSAGE_AIMS: list[tuple[Aim, float]] = [("some", 1), ("some", 1), ("any", 0.6)]
_TURN_AIMS: list[tuple[Aim, float]] = [
    ("noted", 1),
    ("noted", 1),
    ("some", 1),
    ("some", 1),
    ("changed", 0.5),
    ("any", 0.1),
]
_SHARE_BY_LOT = 0.3
_ONE_OUTAGE_SHARE = 0.6
_STORM_SHARE = 0.35
# In a storm, the rates at which any message may be struck.
_STORM_RATES = {"drop": (0, 0.1, 0.3), "delay": (0.5, 1, 1), "duplicate": (0, 0, 0.3)}
# How long a fault lasts, in multiples of one of the agents' own timers.
_MESSAGE_WAITS, _OUTAGE_WAITS, _STORM_WAITS = (0.3, 6.0), (1.0, 10.0), (0.2, 2.0)


@dataclass(eq=False)
class Habit:
    action: str
    aim: Aim
    rate: float
    stamina: float
    """After so many visits to a place it strikes there less and less, so that heartbeats do not use it up."""
    style: float
    """From 0 to 1. It picks among the forms of its fault."""
    early: bool
    """Whether a blow to an agent also stops what that turn sends."""
    waits: tuple[float, float]
    reach: float | None
    """From 0 to 1: where in `waits` the length of its faults lies. None draws each anew."""
    lot: int
    _drawn: dict[Hashable, bool] = field(default_factory=dict)

    def aims_at(self, place: Hashable) -> bool:
        if self.aim == "some" and place not in self._drawn:
            self._drawn[place] = Random(f"{self.lot}/{place!a}").random() < _SHARE_BY_LOT
        return self._drawn.get(place, True)

    def chance_at(self, visit: int) -> float:
        return self.rate * min(1, self.stamina / visit)


class Temper:
    def __init__(self, seed: int, without: Collection[str]) -> None:
        random = Random(seed)
        weights = {action: weight for action, weight in _WEIGHTS.items() if action not in without}
        count = random.choice(_HABIT_COUNTS)
        actions = random.choices([*weights], [*weights.values()], k=count) if weights else []
        habits = [_draw_habit(action, random) for action in actions]
        if random.random() < _STORM_SHARE:
            habits = habits[:2] + [it for it in _draw_storm(random) if it.rate and it.action in weights]
        # Losses come first: nothing else can befall a message that is lost.
        habits.sort(key=lambda habit: [*weights].index(habit.action))
        self.at_messages = [habit for habit in habits if habit.action in _AT_MESSAGES]
        self.at_turns = [habit for habit in habits if habit.action in _AT_TURNS]
        self.at_timers = [habit for habit in habits if habit.action == "late_timer"]
        self.one_outage = random.random() < _ONE_OUTAGE_SHARE
        """Whether each outage ends the one before. The others can then go on, and undo its victim's work."""


def _draw_storm(random: Random) -> Iterator[Habit]:
    """A network so bad that timers fire before answers come, and rivals' rounds overlap."""
    for action, rates in _STORM_RATES.items():
        yield Habit(action, "any", random.choice(rates), math.inf, 1, False, _STORM_WAITS, None, 0)


def _draw_habit(action: str, random: Random) -> Habit:
    aims, rates = (_TURN_AIMS, _TURN_RATES) if action in _AT_TURNS else (_MESSAGE_AIMS, _MESSAGE_RATES)
    aim, lightness = random.choice(aims)
    return Habit(
        action,
        aim,
        rate=lightness * random.choice(rates),
        stamina=random.choice(_STAMINAS),
        style=random.random(),
        early=random.random() < 0.5,
        waits=_OUTAGE_WAITS if action in _AT_TURNS else _MESSAGE_WAITS,
        reach=random.choice((None, random.random())),
        lot=random.getrandbits(32),
    )
