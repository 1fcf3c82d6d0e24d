"""An HTTP request and its response, whole and in memory."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

Refusal = Literal["invalid", "unauthorized", "rate_limit", "server", "context_overflow"]


class Request(Struct, frozen=True):
    method: str
    host: str
    """As the agent named it, with the port if that is not the scheme's own."""
    path: str
    query: str = ""
    headers: Mapping[str, str] = {}
    """Names are in lower case."""
    body: bytes = b""
    secure: bool = False

    @property
    def origin(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.host}"


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    chunks: Sequence[bytes]
    """The body, in the pieces in which it is sent."""
    streamed: bool = False
    midway: int = 0
    """In a stream, how many chunks take the reader into the middle of its text or its first tool call."""

    def first_half(self) -> list[bytes]:
        if self.streamed:
            return list(self.chunks[: self.midway])
        body = b"".join(self.chunks)
        return [body[: len(body) // 2]]


def json_response(value: object, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(status, {"content-type": "application/json", **headers}, [msgspec.json.encode(value)])


def event_stream(events: Sequence[bytes], midway: int, headers: Mapping[str, str] = {}) -> Response:
    """Each event is given without the blank line that ends it."""
    chunks = [event + b"\n\n" for event in events]
    return Response(200, {"content-type": "text/event-stream", **headers}, chunks, True, midway)
