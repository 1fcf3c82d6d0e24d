"""What the model can see of its run so far."""

from collections import deque
from collections.abc import Sequence

import msgspec

from town.agents.models import Turn, User

CONTEXT_BYTES_MAX = 24_000


class Conversation:
    """An opening, then exchanges: a turn of the model's with all that answered it.

    Only whole exchanges are dropped. Providers refuse a tool call without its result, and the reverse.
    """

    def __init__(self, opening: User, bytes_max: int = CONTEXT_BYTES_MAX) -> None:
        self.truncations = 0
        self._opening = opening
        self._bytes_max = bytes_max
        self._exchanges = deque[Sequence[Turn]]()

    @property
    def turns(self) -> list[Turn]:
        return [self._opening, *(turn for exchange in self._exchanges for turn in exchange)]

    def add(self, exchange: Sequence[Turn]) -> None:
        """Past the budget, the oldest exchanges go. The newest always stays."""
        self._exchanges.append(exchange)
        self.truncations += self._is_over_budget()
        while self._is_over_budget():
            self._exchanges.popleft()

    def forget(self) -> None:
        """Drop every exchange, as the worst compaction would."""
        self._exchanges.clear()
        self.truncations += 1

    def _is_over_budget(self) -> bool:
        return len(self._exchanges) > 1 and len(msgspec.json.encode(list(self._exchanges))) > self._bytes_max
