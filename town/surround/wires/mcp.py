"""An MCP server over streamable HTTP, at any address. Like the official one, it streams its answers."""

import secrets
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from protocol.records import Json
from town.base.text import unknown
from town.surround.profile import Tool, is_route
from town.surround.wires import http
from town.surround.wires.call import Call
from town.surround.wires.messages import Refusal, Request, Response, event_stream, json_response
from town.surround.wires.models.wire import fields_of
from town.surround.wires.tools import key_of, problem_with
from town.version import __version__

CURRENT = "2026-07-28"
HANDSHAKE = "2025-11-25"
"""The last revision that opens with `initialize`."""

_SESSION = "mcp-session-id"
_SERVER = {"name": "town-surround", "version": __version__}
_CAPABILITIES: Json = {"tools": {}}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_EMPTY = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
_OWN_METHODS = (
    "initialize",
    "ping",
    "server/",
    "tools/",
    "notifications/",
    "resources/",
    "prompts/",
    "logging/",
)
# A server that nobody described offers one tool, which changes nothing.
_STAND_IN = {"lookup": Tool("Look something up.", {"query": "string"})}


class Mcp:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._declared = {name: tool for name, tool in tools.items() if not is_route(name)}
        self._sessions: set[str] = set()

    def forget(self) -> None:
        self._sessions.clear()

    def read(self, request: Request) -> Call | Response | None:
        if not is_mcp(request):
            return None
        message = fields_of(request)
        method, session = str(message.get("method", "")), request.headers.get(_SESSION)
        if session is not None and session not in self._sessions:
            return json_response(error(None, -32600, "Session not found"), 404)
        if request.method != "POST":
            return Response(405, {"allow": "POST"}, [])
        if "id" not in message or not method:
            return Response(202, {}, [])
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        reply = _Replies(request, message["id"], self._open_session() if method == "initialize" else {})
        call = partial(Call, via="mcp", request=request, encode=reply.result, refuse=http.refusal)
        if method == "tools/call":
            return self._tool_call(request, params, reply)
        if method == "tools/list":
            listed = [_listing(name, tool) for name, tool in (self._declared or _STAND_IN).items()]
            return call(place=method, guess=lambda: {"tools": listed, **_UNCACHED}, head=reply.head)
        if method in ("initialize", "server/discover"):
            return call(place="initialize", guess=partial(_greeting, method, params))
        if method in _EMPTY or method in ("ping", "logging/setLevel"):
            return reply.result({_EMPTY[method]: [], **_UNCACHED} if method in _EMPTY else {})
        return json_response(error(message["id"], -32601, "Method not found"))

    def _open_session(self) -> dict[str, str]:
        self._sessions.add(session := secrets.token_hex(16))
        return {_SESSION: session}

    def _tool_call(self, request: Request, params: Json, reply: "_Replies") -> Call:
        name = str(params.get("name"))[:64]
        arguments = params["arguments"] if isinstance(params.get("arguments"), dict) else {}
        tool = self._declared.get(name, Tool())
        is_unknown = self._declared and name not in self._declared
        return Call(
            place=name,
            via="mcp",
            request=request,
            encode=lambda value: reply.result(tool_result(value)),
            refuse=reply.refusal,
            arguments=arguments,
            effect=tool.states_an_effect,
            key=key_of(tool, arguments, request.headers, guess=False),
            guess=lambda: {"ok": True},
            head=reply.head,
            problem=unknown("tool", name, self._declared)
            if is_unknown
            else problem_with(name, tool, arguments),
        )


class _Replies:
    def __init__(self, request: Request, call_id: object, headers: Mapping[str, str]) -> None:
        self._id, self._headers = call_id, headers
        self._is_current = request.headers.get("mcp-protocol-version", "") >= CURRENT
        self._streams = "text/event-stream" in request.headers.get("accept", "")
        self.head = event_stream([], 0) if self._streams else None

    def result(self, result: Json) -> Response:
        if self._is_current:
            result = result | {
                "resultType": "complete",
                "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER},
            }
        message = {"jsonrpc": "2.0", "id": self._id, "result": result}
        if not self._streams:
            return json_response(message, headers=self._headers)
        return event_stream([b"event: message\ndata: " + msgspec.json.encode(message)], 0, self._headers)

    def refusal(self, why: Refusal, message: str) -> Response:
        """A limit or a token is the transport's business, and anything else the tool's."""
        if why in ("rate_limit", "unauthorized"):
            return http.refusal(why, message)
        return self.result(tool_result(message) | {"isError": True})


class WholeResult(Json):
    """A tool's result as a real server sent it."""


def is_mcp(request: Request) -> bool:
    method = str(fields_of(request).get("method")) if b'"jsonrpc"' in request.body else ""
    return method.startswith(_OWN_METHODS) or bool(
        {_SESSION, "mcp-protocol-version"} & request.headers.keys()
    )


def tool_result(value: Any) -> Json:
    if isinstance(value, WholeResult):
        return value
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    result = {"content": [{"type": "text", "text": text}], "isError": False}
    return result | ({"structuredContent": value} if isinstance(value, dict) else {})


def error(call_id: object, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": call_id, "error": {"code": code, "message": message}}


def _greeting(method: str, params: Json) -> Json:
    if method == "server/discover":
        return {"supportedVersions": [CURRENT], "capabilities": _CAPABILITIES, **_UNCACHED}
    version = min(str(params.get("protocolVersion", HANDSHAKE)), HANDSHAKE)
    return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": _SERVER}


def _listing(name: str, tool: Tool) -> Json:
    properties = {word: {"type": kind} for word, kind in tool.arguments.items()}
    schema = {"type": "object", "properties": properties, "required": tool.required}
    hints = {"readOnlyHint": not tool.states_an_effect}
    return {"name": name, "description": tool.description, "inputSchema": schema, "annotations": hints}
