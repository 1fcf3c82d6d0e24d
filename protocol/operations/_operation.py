"""One row of the operation table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from protocol.envelopes import ENVELOPE_BYTES_MAX, Call, Incoming, Reply, encode
from protocol.refusals import Refused
from protocol.strict_json import DEPTH_MAX, find_bad_value, is_too_deep

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")


class Nothing(Struct, frozen=True):
    """The request of an operation that takes no arguments."""


class Access(Enum):
    """What a caller must show."""

    PUBLIC = "nothing"
    SESSION = "the session of a run's participant"
    ADMIN = "the admin token"
    KEY = "an API key"
    AUDITOR_ROLE = "the role auditor or admin, by API key, OIDC token or the admin token"
    ADMIN_ROLE = "the role admin, by API key, OIDC token or the admin token"
    INTERNAL = "nobody outside the daemon can call it"


@dataclass(frozen=True)
class Route:
    """`{run_id}` in the path names the run. Any other placeholder is a field of the request."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    status: int = 200

    @property
    def takes_body(self) -> bool:
        """Otherwise the request's fields go in the path and the query."""
        return self.method == "POST" and "{" not in self.path.replace("{run_id}", "")


@dataclass(frozen=True, eq=False)
class Operation(Generic[Q, A]):
    """With no route, `websocket` or tool name, an operation is on no surface."""

    name: str
    summary: str
    request: type[Q]
    response: Any
    access: Access = Access.INTERNAL
    errors: tuple[str, ...] = ()
    permission: str | None = None
    """What a run grant must name."""
    route: Route | None = None
    websocket: bool = False
    tool: str | None = None
    """Its name as an MCP tool."""
    deadline_s: float = 30.0
    waits: bool = False
    """It may take long, so it runs beside the calls that follow it on a connection, not before them."""
    overlaps: bool = False
    """It waits, but its handler takes many calls at once and answers each when it can."""
    repeatable: bool = True
    """Calling it again after a lost answer does no harm."""
    request_bytes_max: int = ENVELOPE_BYTES_MAX
    checks_depth: bool = True
    """False where the request holds facts, which have a depth limit and a reader of their own."""

    def call(self, request: Q, call_id: int | str = 0) -> Call:
        return Call(call_id, self.name, Raw(encode(request)))

    def read(self, call: Call) -> Q:
        """The request of a call. Raises `Refused`."""
        args = call.args
        if call.unreadable is not None:
            raise _diagnose(call.unreadable, None)
        # Each level takes two brackets, so short arguments can be neither too large nor too deep.
        if len(args) > 2 * DEPTH_MAX:
            self._check_limits(bytes(args))
        try:
            return self._decode_request(args)
        except ValueError as error:
            raise _diagnose(bytes(args).decode(errors="replace"), error) from None

    def answer(self, reply: Reply | Incoming) -> A:
        """The response in a reply. Raises `Refused`."""
        if reply.error is not None:
            raise Refused.from_error(reply.error)
        return self._decode_response(reply.result)

    def too_large(self) -> Refused:
        limit = self.request_bytes_max
        return Refused("too_large", f"The request is over the limit of {limit:,} bytes.", limit_bytes=limit)

    def _check_limits(self, args: bytes) -> None:
        if len(args) > self.request_bytes_max:
            raise self.too_large()
        if self.checks_depth and is_too_deep(args):
            raise _diagnose(args.decode(errors="replace"), None)

    @cached_property
    def _decode_request(self) -> Callable[[Raw], Q]:
        return msgspec.json.Decoder(self.request).decode

    @cached_property
    def _decode_response(self) -> Callable[[Raw], A]:
        return msgspec.json.Decoder(self.response).decode


def _diagnose(text: str, error: ValueError | None) -> Refused:
    try:
        if refusal := find_bad_value(text):
            return refusal
    except ValueError:
        error = None
    if not isinstance(error, msgspec.ValidationError):
        return Refused("invalid_request", "The body is not JSON in UTF-8.", loc=["body"])
    problem, _, where = str(error).partition(" - at `$")
    missing = re.findall("missing required field `(.+)`", problem)
    return Refused("invalid_request", f"{error}.", loc=["body", *re.findall(r"\w+", where), *missing])
