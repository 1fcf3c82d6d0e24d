"""What every back end promises, and the mock."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec
import trio

from town.agents.models.chat import Assistant, Chat
from town.agents.models.choice import MOCK, ModelChoice
from town.agents.models.meter import Meter, Tokens

Policy = Callable[[Chat], Assistant]

# A token is at least a byte of what was sent. The provider adds a chat template and a preamble about tools.
_PREAMBLE_TOKENS_MAX = 1024
_TEMPLATE_TOKENS_PER_TURN_MAX = 64


class Model(ABC):
    """Share one between tasks: it holds the connections and the circuit breaker."""

    name: str

    @abstractmethod
    async def complete(self, chat: Chat, meter: Meter, *, timeout_s: float) -> Assistant:
        """The model's next turn. `timeout_s` covers every attempt and every wait between them.

        Raises `ModelError`. However it ends, cancellation included, `meter` has what it cost.
        """

    @abstractmethod
    def bound(self, chat: Chat) -> Tokens:
        """The most that `complete` can add to a meter, retries included."""


def request_bound(chat: Chat) -> Tokens:
    """The most that one request can cost."""
    added = _PREAMBLE_TOKENS_MAX + _TEMPLATE_TOKENS_PER_TURN_MAX * len(chat.turns)
    return Tokens(len(msgspec.json.encode(chat)) + added, chat.output_tokens_max)


class MockModel(Model):
    """A function in place of inference. Its tokens are four bytes of JSON each."""

    name = MOCK

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    async def complete(self, chat: Chat, meter: Meter, *, timeout_s: float) -> Assistant:
        await trio.lowlevel.checkpoint()
        answer = self._policy(chat)
        meter.llm_calls += 1
        meter.reported += Tokens(_mock_tokens(chat), min(_mock_tokens(answer), chat.output_tokens_max))
        return answer

    def bound(self, chat: Chat) -> Tokens:
        return request_bound(chat)


def _mock_tokens(value: Chat | Assistant) -> int:
    return len(msgspec.json.encode(value)) // 4


@asynccontextmanager
async def open_model(choice: ModelChoice, *, mock: Policy) -> AsyncIterator[Model]:
    """`mock` is what `mock:v1` answers; each use of a model brings its own."""
    if choice.backend == "mock":
        yield MockModel(mock)
        return
    from town.agents.models.endpoint import EndpointModel
    from town.base.http import new_client

    async with new_client() as client:
        yield EndpointModel(choice, client)
