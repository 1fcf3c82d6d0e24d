"""What the model can see of its run so far."""

from collections import deque
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from town.agents.models import Assistant, Turn, User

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
        if not self._is_over_budget():
            return
        self.truncations += 1
        while self._is_over_budget():
            self._exchanges.popleft()
        # Claude refuses its own reasoning once anything before it is gone.
        self._exchanges = deque([*map(_without_reasoning, exchange)] for exchange in self._exchanges)

    def forget(self) -> None:
        """Drop every exchange, as the worst compaction would."""
        self._exchanges.clear()
        self.truncations += 1

    def _is_over_budget(self) -> bool:
        said = [_said(turn) for exchange in self._exchanges for turn in exchange]
        return len(self._exchanges) > 1 and len(msgspec.json.encode(said)) > self._bytes_max


def _without_reasoning(turn: Turn) -> Turn:
    return replace(turn, verbatim=()) if isinstance(turn, Assistant) else turn


def _said(turn: Turn) -> Turn:
    """Signed reasoning can be longer than the whole budget, so it does not count."""
    if not isinstance(turn, Assistant):
        return turn
    return Assistant(turn.text, [replace(call, signature=None) for call in turn.calls])
