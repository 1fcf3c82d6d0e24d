"""What the probe needs from a way of reaching a server."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

from protocol.records import Json

MESSAGE_BYTES_MAX = 4 << 20


class Broken(Exception):
    """The exchange cannot go on. `seen` completes "Town saw ..."."""

    def __init__(self, seen: str, fix: str) -> None:
        super().__init__(seen)
        self.seen = seen
        self.fix = fix


class Transport(ABC):
    name: str

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        """The read and write streams of the SDK's session."""

    @abstractmethod
    def watch(self) -> list[Broken]:
        """A list that will hold why this task's next request got no MCP answer, if it gets none.

        The SDK turns such failures into errors that look like the server's own.
        """

    def redact(self, value: Any) -> Any:
        """JSON from the server, without the credentials that Town gave it."""
        return value

    def closing_facts(self) -> Json:
        return {}
