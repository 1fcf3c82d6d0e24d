"""Choosing the next trials: single faults, and extensions of the schedules that reached new behaviour.

Trials are chosen in rounds, from the results of earlier rounds alone. So a seed gives one search,
however many trials run at once.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest
from random import Random

import msgspec
from msgspec.structs import replace

from town.explore.coverage import Coverage
from town.trials import Faults, Subject, Trial, TrialResult, Unfolding, action_of

_ROUND = 32
_SEEDS = 1_000_000
# One trial in so many is a single fault: if that is enough to try them all, and if it is not.
_SINGLES_EVERY, _SAMPLES_EVERY = 4, 8
_FRESH_SHARE = 0.6
_SAME_TEMPER_SHARE = 0.5


class Schedules(ABC):
    def __init__(
        self, subject: Subject, base: Trial, skip: Collection[str], coverage: Coverage, random: Random
    ) -> None:
        """`base` is the trial with no faults."""
        self._subject = subject
        self._base = base
        self._skip = tuple(skip)
        self._coverage = coverage
        self._random = random

    def allowed(self, faults: Faults) -> Faults:
        return [fault for fault in faults if action_of(fault) not in self._skip]

    @abstractmethod
    def begin(self, clean: TrialResult, trials_max: int) -> None: ...

    @abstractmethod
    def next_round(self, trials_left: int) -> list[Trial]:
        """At most `trials_left`. Empty if nothing is left to try."""

    @abstractmethod
    def learn(self, trial: Trial, result: TrialResult, is_new: bool) -> None:
        """Take a trial as it was played. `is_new` says whether it reached a new behaviour."""


class ByOpenings(Schedules):
    """For real processes, whose trials are dear: every single fault, then pairs, then longer schedules.

    A fault is added only at a place that the schedule's own run reached, so it fires.
    """

    def begin(self, clean: TrialResult, trials_max: int) -> None:
        self._singles = self.allowed(clean.openings)
        self._queue = deque([fault] for fault in self._singles)
        self._followers: dict[bytes, Faults] = {}
        self._failing: Faults = []
        self._extensions: deque[Faults] = deque()
        self._tried: set[frozenset[bytes]] = set()
        self._has_pairs = False

    def next_round(self, trials_left: int) -> list[Trial]:
        if not self._queue and not self._has_pairs:
            self._has_pairs = True
            followers = [self._followers.get(msgspec.json.encode(fault), []) for fault in self._singles]
            pairs = self._subject.combine(self._singles, followers, self._random)
            self._queue.extend(faults for _, faults in pairs)
        # Pairs leave room for extending those of them that reach something new.
        size = min(trials_left, max(trials_left // 2, _ROUND // 2)) if self._has_pairs else trials_left
        trials: list[Trial] = []
        while len(trials) < size and (self._queue or self._extensions):
            extend = self._extensions and (len(trials) % 2 == 0 or not self._queue)
            faults = (self._extensions if extend else self._queue).popleft()
            key = frozenset(map(msgspec.json.encode, faults))
            if key not in self._tried and not any(fault in self._failing for fault in faults):
                self._tried.add(key)
                trials.append(replace(self._base, faults=faults))
        return trials if trials or self._has_pairs else self.next_round(trials_left)

    def learn(self, trial: Trial, result: TrialResult, is_new: bool) -> None:
        faults, openings = trial.faults or [], self.allowed(result.openings)
        self._tried.add(frozenset(map(msgspec.json.encode, faults)))
        if len(faults) == 1:
            self._followers[msgspec.json.encode(faults[0])] = openings
            if result.fails and self._subject.repeatable:
                self._failing += faults  # Whatever is added to it would only find the same again.
        elif is_new and not result.fails:
            taken = list(map(self._subject.place_of, faults))
            self._extensions.extend(
                [*faults, opening]
                for opening in openings
                if opening not in self._singles and self._subject.place_of(opening) not in taken
            )


@dataclass(frozen=True)
class _Foothold:
    """A way back to a behaviour."""

    trial: Trial
    temper: int | None
    at: float


class ByUnfolding(Schedules):
    """For a simulation, in which the subject chooses faults as its run unfolds.

    Some trials start afresh. The others replay a schedule up to a rare behaviour, and go on differently.
    """

    def begin(self, clean: TrialResult, trials_max: int) -> None:
        self._singles = deque(_varied_first(self.allowed(clean.openings), self._random))
        fit = len(self._singles) <= trials_max // _SINGLES_EVERY
        self._every = _SINGLES_EVERY if fit else _SAMPLES_EVERY
        self._footholds: dict[int, _Foothold] = {}
        self._returns = Counter[int]()
        self._count = 0
        self.learn(self._base, clean, True)

    def next_round(self, trials_left: int) -> list[Trial]:
        behaviours, hits = list(self._footholds), self._coverage.hits
        weights = [1 / (hits[it] + self._returns[it]) for it in behaviours]
        trials = []
        for _ in range(min(trials_left, _ROUND)):
            if self._singles and self._count % self._every == 0:
                trials.append(replace(self._base, faults=[self._singles.popleft()]))
            elif not behaviours or self._count < _ROUND or self._random.random() < _FRESH_SHARE:
                trials.append(replace(self._base, seed=self._draw(), unfolding=self._unfolding(None, 0)))
            else:
                trials.append(self._return_to(self._random.choices(behaviours, weights)[0]))
            self._count += 1
        return trials

    def learn(self, trial: Trial, result: TrialResult, is_new: bool) -> None:
        if result.symptoms or result.verdict == "error":
            return
        temper = trial.unfolding.temper if trial.unfolding else None
        for behaviour, at in result.behaviours.items():
            # The sooner a behaviour is reached, the more of the run is left to build on it.
            if (known := self._footholds.get(behaviour)) is None or at < known.at:
                self._footholds[behaviour] = _Foothold(trial, temper, at)

    def _return_to(self, behaviour: int) -> Trial:
        foothold = self._footholds[behaviour]
        self._returns[behaviour] += 1
        temper = foothold.temper if self._random.random() < _SAME_TEMPER_SHARE else None
        unfolding = self._unfolding(temper, foothold.at)
        return replace(
            self._base, seed=foothold.trial.seed, faults=foothold.trial.faults, unfolding=unfolding
        )

    def _unfolding(self, temper: int | None, from_s: float) -> Unfolding:
        return Unfolding(self._draw() if temper is None else temper, self._draw(), from_s, self._skip)

    def _draw(self) -> int:
        return self._random.randrange(_SEEDS)


def _varied_first(singles: Faults, random: Random) -> Faults:
    """One of each action on each kind of message, and then a second of each, and so on."""
    groups: defaultdict[object, Faults] = defaultdict(list)
    for fault in singles:
        groups[fault["action"], fault.get("kind"), fault.get("delay")].append(fault)
    shuffled = [random.sample(group, len(group)) for group in groups.values()]
    return [fault for rank in zip_longest(*shuffled) for fault in rank if fault]
