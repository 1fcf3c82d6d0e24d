"""What every way of calling an agent provides."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from town.base.json_values import JsonError, map_scalars, parse_json
from town.surround.agent import Agent
from town.surround.history import Answer

TEXT_CHARACTERS_MAX = 1 << 16

_PLACEHOLDER = re.compile(r"\$(?:\{([\w.]+)\}|(nonce|request|conversation|answer(?:\.\w+)*)\b)")


@dataclass
class Conversation:
    id: str
    answers: list[Any] = field(default_factory=list)
    """As JSON values, for later turns to take fields from."""
    state: dict[str, str] = field(default_factory=dict)
    """The driver's own."""


@dataclass(frozen=True)
class Message:
    content: Any
    """The turn's request, as the profile has it."""
    nonce: str
    conversation: Conversation
    id: str = field(default_factory=lambda: f"m-{secrets.token_hex(12)}")

    @property
    def request(self) -> Any:
        return self.fill(self.content)

    @property
    def text(self) -> str:
        return as_text(self.request)

    def fill(self, template: Any) -> Any:
        """A placeholder that stands alone keeps its JSON type."""

        def fill_text(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            if alone := _PLACEHOLDER.fullmatch(value):
                return self._value(alone)
            return _PLACEHOLDER.sub(lambda found: as_text(self._value(found)), value)

        return map_scalars(template, fill_text)

    def _value(self, found: re.Match[str]) -> Any:
        name, _, path = (found[1] or found[2]).partition(".")
        if name == "answer":
            fields = (field_of(answer, path) for answer in reversed(self.conversation.answers))
            return next((value for value in fields if value is not None), found[0])
        if name == "request" and found.string != self.content:
            return self.request
        return {"nonce": self.nonce, "conversation": self.conversation.id}.get(name, found[0])


class Driver(ABC):
    """It sends a message, and returns an answer that holds no protocol's types."""

    runs_once = False
    """Whether each message starts the agent anew."""
    has_conversations = False
    """Whether the agent can tell one conversation from another."""
    names_callers = False
    """Whether it can at least tell whose request it is."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    @abstractmethod
    async def start(self) -> None:
        """Start the agent, if it is a server. It is ready when `agent.is_up` is set."""

    @abstractmethod
    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        """Call `accepted` if the agent takes the work on before it is done. The caller sets the deadline."""

    @property
    def can_cancel(self) -> bool:
        """Whether there is work in progress that the agent can be asked to stop."""
        return False

    async def cancel(self) -> bool:
        """Whether it agreed."""
        return False

    async def resubscribe(self) -> bool:
        """Drop the connection and follow the same work on a new one, if the protocol can."""
        return False

    async def note_progress(self) -> None:  # noqa: B027
        """A fault is about to strike."""

    def at_deadline(self) -> Answer | None:
        """An ending that shows only once nothing more can come."""
        return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def field_of(value: Any, path: str) -> Any:
    for step in filter(None, path.split(".")):
        is_index = (
            isinstance(value, list) and step.lstrip("-").isdecimal() and -len(value) <= int(step) < len(value)
        )
        value = value[int(step)] if is_index else value.get(step) if isinstance(value, dict) else None
    return value


def value_in(text: str) -> Any:
    """Its JSON value if it is JSON, and otherwise itself."""
    try:
        return parse_json(text)
    except JsonError:
        return text
