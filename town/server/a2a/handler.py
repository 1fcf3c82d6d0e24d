"""What an agent supplies to be served over A2A."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

from werkzeug.datastructures import Headers

from protocol.a2a.cards import Identity
from protocol.a2a.values import Message, Part


class Denied(Exception):
    """Raise this from `authenticate` to answer with an HTTP status. Its text goes to the caller."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class Unfinished(Exception):
    """Raise this from `perform` to end the task with no result. Its text goes to the caller."""

    def __init__(self, message: str, state: Literal["rejected", "failed"] = "rejected") -> None:
        super().__init__(message)
        self.state = state


class Handler(ABC):
    identity: Identity

    async def authenticate(self, headers: Headers) -> str:
        """Who is calling. A caller sees only its own tasks. The card needs no authentication."""
        return ""

    @abstractmethod
    async def perform(self, caller: str, message: Message) -> list[Part]:
        """Do one task, and return its artifact.

        It outlives the request, runs once for each message id, and is cancelled if the task is.
        """
