"""What every model API shares."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat
from town.base.json_values import JsonError, parse_json
from town.base.shapes import ShapeError, format_path
from town.surround.wires.messages import Refusal, Request, Response, event_stream

MODEL = "scripted"
"""The one name in a list of models. Any other is served too."""
CUT_ARGUMENTS = '{"cut": "sho'
NO_PARAMETERS: Json = {"type": "object", "properties": {}}

_BYTES_PER_TOKEN = 4


class Prompt(Struct, frozen=True):
    chat: Chat
    """With whatever the API remembers of the conversation."""
    answer_schema: Json | None = None
    """The structured output that was asked for. `{}` is any JSON object."""
    tool_choice: str = "auto"
    """Also `none`, `required` or one tool's name."""
    stream: bool = False
    tokens: int = 0
    asked: Any = None
    """For the wire that read it."""


class Route(NamedTuple):
    method: str
    suffix: str
    """A pattern for the end of the path. Its groups go to `serve`, after the request."""
    serve: Callable[..., Prompt | Response]
    claims: Callable[[Request], bool] = lambda _request: True
    """Tells the API from an ordinary service that has the same route."""


class ModelWire(ABC):
    """One API, for one trial."""

    def recognises(self, request: Request) -> bool:
        return self._route(request) is not None

    def read(self, request: Request) -> Prompt | Response:
        """A response if the request needs no turn of the model's, or is malformed."""
        if (found := self._route(request)) is None:
            return self.refuse("invalid", "This API has no such route.")
        route, groups = found
        try:
            return route.serve(request, *groups)
        except JsonError as error:
            return self.refuse("invalid", f"The body {error}. Send a JSON object.")
        except ShapeError as error:
            return self.refuse("invalid", f"{format_path(error.path) or 'The body'}: {error}")

    @abstractmethod
    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        """Whole or streamed, as asked. A call with no arguments is broken in the way the vendor's can be."""

    @abstractmethod
    def refuse(self, why: Refusal, message: str) -> Response:
        """The vendor's own status and error body."""

    @abstractmethod
    def _routes(self) -> Sequence[Route]: ...

    def _route(self, request: Request) -> tuple[Route, Sequence[str]] | None:
        for route in self._routes():
            match = route.method == request.method and re.search(f"(?:{route.suffix})/?$", request.path)
            if match and route.claims(request):
                return route, match.groups()
        return None


def fields_of(request: Request) -> Json:
    """The body's fields, or none if it is not a JSON object."""
    try:
        body = parse_json(request.body)
    except JsonError:
        return {}
    return body if isinstance(body, dict) else {}


def tokens_in(value: object) -> int:
    """Usage is reported for the sake of agents that keep a budget."""
    size = len(value if isinstance(value, bytes) else msgspec.json.encode(value))
    return max(1, size // _BYTES_PER_TOKEN)


def tokens_said(turn: Assistant) -> int:
    return tokens_in([turn.text, [(call.name, call.arguments) for call in turn.calls]])


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def halves(text: str) -> tuple[str, str]:
    """Between two words, if it has any."""
    middle = (len(text) + 1) // 2
    middle = text.rfind(" ", 0, middle) + 1 or middle
    return text[:middle], text[middle:]


def data_event(value: Json) -> bytes:
    return b"data: " + msgspec.json.encode(value)


def typed_stream(events: Iterable[Json], deltas: Sequence[str], type_field: str = "type") -> Response:
    """Events that are named for their type. Its middle is after the first whose type is in `deltas`."""
    events = list(events)
    midway = next((count for count, event in enumerate(events, 1) if event[type_field] in deltas), 1)
    return event_stream([f"event: {it[type_field]}\n".encode() + data_event(it) for it in events], midway)
