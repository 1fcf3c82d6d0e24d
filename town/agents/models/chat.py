"""A conversation with a model, in no provider's dialect."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from protocol.records import Json


class Tool(Struct, frozen=True):
    name: str
    description: str
    schema: Json


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: Json | None
    """None if the model wrote something other than a JSON object."""
    signature: Json | None = None
    """What Gemini attaches to a call. It refuses the call back without it."""


class User(Struct, frozen=True):
    text: str


class Assistant(Struct, frozen=True):
    text: str = ""
    calls: Sequence[ToolCall] = ()
    cut_short: bool = False
    """The model ran out of tokens."""
    verbatim: Sequence[Json] = ()
    """The whole turn as the provider wrote it, if it holds signed reasoning, to be sent back unchanged.

    The signature can cover all that came before, so drop this when anything before it changes.
    """


class ToolResult(Struct, frozen=True):
    call_id: str
    text: str
    is_error: bool = False


Turn = User | Assistant | ToolResult


class Chat(Struct, frozen=True):
    system: str
    turns: Sequence[Turn]
    tools: Sequence[Tool] = ()
    output_tokens_max: int = 1024


Failure = Literal["timeout", "unavailable", "circuit_open", "refused", "bad_answer"]


class ModelError(Exception):
    """A call gave no answer. Its text is in Town's own words, and holds no key or address.

    `provider_said` is the provider's explanation with the credentials taken out. It can name the
    operator's account, so it is for the operator and not for the operator's callers.
    """

    def __init__(self, category: Failure, message: str, provider_said: str = "") -> None:
        super().__init__(message)
        self.category: Failure = category
        self.provider_said = provider_said
