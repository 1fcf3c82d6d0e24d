"""Any HTTP request, as a call to a tool of the profile's or to a service that nobody declared."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from protocol.records import Json
from town.base.json_values import JsonError, parse_json
from town.surround.faults.models import UNKNOWN_TOOL
from town.surround.profile import Tool, is_route
from town.surround.responders.services import Services
from town.surround.wires.call import Call
from town.surround.wires.messages import Refusal, Request, Response, json_response
from town.surround.wires.tools import key_of, problem_with

_STATUSES: dict[Refusal, int] = {"unauthorized": 401, "rate_limit": 429, "server": 503}
_UNDECLARED = Tool()
# A number, or anything long with a digit in it. A version such as v2 or 2010-04-01 is part of the route.
_ID = re.compile(r"\d+|(?!v\d|\d{4}-\d\d-\d\d$)(?=.*\d).{6,}|.{32,}|.*[@%].*")
_QUERIES = re.compile(
    r"[/:]_?(search|query|rerank|embed|embeddings|moderations)/?$"
    r"|/(Batch|Transact)?(Get(?!Or)|List|Describe|Query|Scan|Search)([A-Z]\w*)?$"
)
_WRITES = re.compile(r"(PUT|DELETE) |.*/(Put|Delete)Item$")


class Http:
    """It takes every request, so it comes last."""

    def __init__(
        self, tools: Mapping[str, Tool], services: Services, own_host: str, is_id: Callable[[str], bool]
    ) -> None:
        self._tools = tools
        self._services = services
        self._own_host = own_host
        self._is_id = is_id
        self._routes = [(name, *tool.route(name)) for name, tool in tools.items()]

    def read(self, request: Request) -> Call | Response:
        if request.method == "OPTIONS":
            return json_response({})
        if UNKNOWN_TOOL in request.path:
            return json_response({"error": {"message": "Not found.", "code": 404}}, 404)
        request = _with_operation(request)
        place, in_path = self._declared(request) or (self._route_of(request), {})
        tool, guess = self.tool_at(place), is_route(place)
        arguments = arguments_of(request, tool, in_path)
        is_open = guess and tool.effect is None
        return Call(
            place=place,
            via="http",
            request=request,
            encode=json_response,
            refuse=refusal,
            arguments=arguments,
            effect=tool.states_an_effect
            or (is_open and not is_write(place) and self._changes_things(request, arguments)),
            writes=is_open and is_write(place),
            key=key_of(tool, arguments, request.headers, guess=guess),
            guess=partial(self._services.guess, request, arguments) if guess else lambda: {"ok": True},
            problem=problem_with(place, tool, arguments),
            bears_token=self._services.gave_token(request),
        )

    def forget(self) -> None:
        pass

    def tool_at(self, place: str) -> Tool:
        return self._tools.get(place, _UNDECLARED)

    def is_declared(self, request: Request) -> bool:
        return self._declared(request) is not None

    def _declared(self, request: Request) -> tuple[str, dict[str, str]] | None:
        for name, method, host, path in self._routes:
            if method == request.method and host in ("", request.host):
                pattern = re.sub(r"\\\{\w+\\\}", "([^/]+)", re.escape(path.rstrip("/")))
                if found := re.fullmatch(f"{pattern}/?", request.path):
                    return name, dict(
                        zip(re.findall(r"\{(\w+)\}", path), map(unquote, found.groups()), strict=True)
                    )
        return None

    def _route_of(self, request: Request) -> str:
        steps = (
            "{id}" if _ID.fullmatch(step) or self._is_id(step) else re.sub(r"[\s{}]", "", step)
            for step in request.path.split("/")
        )
        return f"{request.method} {'' if request.host == self._own_host else request.host}{'/'.join(steps)}"[
            :200
        ]

    def _changes_things(self, request: Request, arguments: Json) -> bool:
        is_read = is_query(request.path, arguments) or self._services.asks_for_token(request, arguments)
        return request.method in ("POST", "PATCH") and not is_read


def _with_operation(request: Request) -> Request:
    """AWS has one path for all of a service's operations, and names each in a header."""
    operation = request.headers.get("x-amz-target", "").rpartition(".")[2]
    return replace(request, path=f"{request.path.rstrip('/')}/{operation}") if operation else request


def is_write(route: str) -> bool:
    """Whether it changes something, and yet is safe to repeat."""
    return _WRITES.match(route) is not None


def is_query(path: str, arguments: Json) -> bool:
    """A search, a ranking or GraphQL's query: it is posted, and changes nothing."""
    query = arguments.get("query")
    is_graphql = isinstance(query, str) and re.match(r"\s*(query\b|fragment\b|[#{])", query)
    return bool(
        (is_graphql and not re.search(r"(^|\})\s*mutation\b", str(query), re.M)) or _QUERIES.search(path)
    )


def refusal(why: Refusal, message: str) -> Response:
    status = _STATUSES.get(why, 400)
    return json_response({"error": {"message": message, "code": status}}, status)


def arguments_of(request: Request, tool: Tool, in_path: Mapping[str, str]) -> Json:
    """From the path, the query, and a JSON or form body. Any other body is one argument."""
    texts, arguments = {**dict(parse_qsl(request.query)), **in_path}, dict[str, Any]()
    try:
        value = parse_json(request.body) if request.body else {}
        arguments = value if isinstance(value, dict) else {"body": value}
    except JsonError:
        body = request.body.decode(errors="replace")
        is_form = "x-www-form-urlencoded" in request.headers.get("content-type", "")
        texts = (dict(parse_qsl(body)) if is_form else {"body": body}) | texts
    return arguments | {
        word: _typed(text, tool.arguments.get(word, "string")) for word, text in texts.items()
    }


def _typed(text: str, kind: str) -> Any:
    with suppress(JsonError):
        return text if kind == "string" else parse_json(text)
    return text
