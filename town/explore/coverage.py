"""What a search has seen: the faults that fired, and the behaviours that its trials reached."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Iterator

import msgspec

from town.explore.findings import Searched
from town.trials import TrialResult, action_of

_LATELY = 0.2


class Coverage:
    def __init__(self, searched: Searched) -> None:
        self.hits = Counter[Hashable]()
        """How many trials reached each behaviour."""
        self._searched = searched
        self._found_at: list[int] = []

    def add(self, trial: int, result: TrialResult) -> bool:
        """Whether it reached a new behaviour. Trial 0 is the clean run."""
        searched, known = self._searched, len(self.hits)
        self.hits.update(set(_behaviours(result)))
        self._found_at += [trial] * (len(self.hits) - known)
        for action in map(action_of, result.fired or ()):
            searched.fired[action] = searched.fired.get(action, 0) + 1
        searched.behaviours = len(self.hits)
        if not trial:
            searched.clean_behaviours = len(self.hits)
        searched.last_trials = math.ceil(trial * _LATELY)
        searched.new_in_last_trials = len(self.hits) - bisect(self._found_at, trial - searched.last_trials)
        return len(self.hits) > known


def _behaviours(result: TrialResult) -> Iterator[Hashable]:
    """Where Town cannot see into an agent, the calls that it made stand for what it did."""
    yield from result.stages.items()
    yield from result.behaviours or map(_place, result.openings)


def _place(opening: object) -> bytes:
    """A second or third call is one behaviour, and a fourth to seventh another."""
    if isinstance(opening, dict):
        opening = opening | {"action": None, "nth": int(opening.get("nth", 1)).bit_length()}
    return msgspec.json.encode(opening)
