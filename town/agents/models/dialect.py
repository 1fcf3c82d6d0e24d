"""What each provider's wire format must supply."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat
from town.agents.models.meter import Tokens

Count = Annotated[int, Meta(ge=0)]


class Dialect(ABC):
    path: str
    """Under the endpoint's base URL."""
    headers: Mapping[str, str] = {}

    @abstractmethod
    def request(self, model: str, chat: Chat) -> Json: ...

    @abstractmethod
    def answer(self, body: Json) -> tuple[Assistant, Tokens | None]:
        """The model's turn, and its token counts if given. Raises `ShapeError`."""
