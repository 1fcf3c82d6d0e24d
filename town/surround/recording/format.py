"""A recording as it is stored. `$nonce` stands for the nonce of the request that was recorded."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from protocol.records import Json

JSON = "application/json"


class _Keys(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class HttpCall(_Keys, frozen=True):
    request: Annotated[str, Meta(pattern=r"^[A-Z]+ [^/\s]+/\S*$")]
    """A method, a host and a path, as in `GET shop.test/orders/7`."""
    arguments: Json = {}
    """From the query and the body."""
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    type: Annotated[str, Meta(pattern=r"^[ -~]*$")] = JSON
    reply: Any = None
    """A JSON value if `type` is JSON, and otherwise text."""
    binary: bytes | None = None
    """In place of `reply`, in base64."""
    location: str = ""
    link: str = ""
    """These two lead the agent to its next request. No other header is kept."""
    price: Annotated[float, Meta(ge=0, le=1e9)] = 0
    """The dollars that were paid for it by x402."""


class McpCall(_Keys, frozen=True):
    server: str
    """A host and a path."""
    method: str
    params: Json = {}
    result: Json = {}


class ToolUse(_Keys, frozen=True):
    call: str
    arguments: Json = {}


class Script(_Keys, frozen=True):
    """What the model did about one message."""

    asked: str
    system: str = ""
    turns: list[Annotated[list[ToolUse], Meta(min_length=1)]] = []
    """The calls that it made at once, each time."""
    say: str | None = None


class Recording(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    model: list[Script] = []
    mcp: list[McpCall] = []
    http: list[HttpCall] = []
