"""Reasoning counts against an answer's limit, and only a call can tell how much a model needs."""

import trio
from msgspec.structs import replace

from town.agents.models.chat import Assistant, Chat, ModelError
from town.agents.models.client import Model
from town.agents.models.meter import Meter, Tokens

# Starting high would not do: a small local model refuses a limit beyond its context, and a spend cap
# would have to cover the most that any call might think.
_FACTORS = (1, 5, 25)
# Few tokens are shorter than this, so a shorter text did not use up its limit.
_BYTES_PER_TOKEN_MIN = 2


class RoomToReason(Model):
    """Asks again with a higher limit when reasoning has used it up, and keeps that limit for later calls."""

    def __init__(self, model: Model) -> None:
        self.name = model.name
        self._model = model
        self._factors: tuple[int, ...] = _FACTORS

    def bound(self, chat: Chat) -> Tokens:
        return sum((self._model.bound(_widened(chat, factor)) for factor in self._factors), Tokens())

    async def complete(self, chat: Chat, meter: Meter, *, timeout_s: float) -> Assistant:
        deadline = trio.current_time() + timeout_s
        for index, factor in enumerate(factors := self._factors):
            self._factors, widened = factors[index:], _widened(chat, factor)
            answer = await self._model.complete(widened, meter, timeout_s=deadline - trio.current_time())
            if not answer.cut_short or _bytes_said(answer) >= _BYTES_PER_TOKEN_MIN * chat.output_tokens_max:
                return answer
        raise ModelError(
            "bad_answer",
            f"the model ran out of tokens: it spent {widened.output_tokens_max:,} without finishing. "
            "Choose one that reasons less.",
        )


def _widened(chat: Chat, factor: int) -> Chat:
    return replace(chat, output_tokens_max=chat.output_tokens_max * factor)


def _bytes_said(answer: Assistant) -> int:
    """Local servers leave the reasoning in the text."""
    return len(answer.text.rpartition("</think>")[2].partition("<think>")[0].encode())
