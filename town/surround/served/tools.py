"""The tools over plain HTTP, and the server that can die under both them and MCP."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from town.base.json_values import JsonError, parse_json
from town.base.serving.hosting import HANG_UP
from town.base.serving.origins import App
from town.surround.backstage import Backstage
from town.surround.served.web import hang_up, json_body, web_app

_SESSION = b"mcp-session-id"
_NO_SESSION = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Session not found"}}


def http_tools(backstage: Backstage) -> App:
    routes = {name: tool.route(name) for name, tool in backstage.profile.tools.items()}
    return web_app(
        backstage,
        [
            Route(path, partial(_call, backstage, name), methods=[verb])
            for name, (verb, path) in routes.items()
        ],
        " or ".join(" ".join(route) for route in routes.values()),
    )


async def _call(backstage: Backstage, name: str, request: Request) -> Response:
    body, types = await request.body(), backstage.profile.tools[name].arguments
    texts = {**request.query_params, **request.path_params}
    if "x-www-form-urlencoded" in request.headers.get("content-type", "") and not body.startswith(b"{"):
        texts, body = dict(parse_qsl(body.decode(errors="replace"))) | texts, b""
    arguments = json_body(backstage, body) if body else {}
    arguments |= {word: _typed(text, types.get(word, "string")) for word, text in texts.items()}
    return JSONResponse(await backstage.call_tool(name, arguments, request.headers, "http"))


def _typed(text: str, kind: str) -> Any:
    with suppress(JsonError):
        return text if kind == "string" else parse_json(text)
    return text


class ToolServer:
    """Holds what a real server loses when it dies: its connections and its MCP sessions."""

    def __init__(self, backstage: Backstage, app: App) -> None:
        self._backstage = backstage
        self._app = app
        self._hang_ups: set[Callable[[], None]] = set()
        self._sessions: set[bytes] = set()
        backstage.on_tools_lost = self._lose_everything

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if not self._backstage.tools_up:
            return hang_up(scope)
        self._hang_ups.add(scope["state"][HANG_UP])
        if scope["path"].removesuffix("/") != "/mcp":
            return await self._app(scope, receive, send)
        session = dict(scope["headers"]).get(_SESSION)
        if session is not None and session not in self._sessions:
            return await JSONResponse(_NO_SESSION, 404)(scope, receive, send)
        if scope["method"] != "POST":
            return await Response(status_code=405, headers={"allow": "POST"})(scope, receive, send)
        return await self._serve_mcp(scope, receive, send)

    async def _serve_mcp(self, scope: Any, receive: Any, send: Any) -> None:
        """The SDK's server is stateless, so a client that shakes hands gets its session here."""
        body = bytearray()

        async def listen() -> Any:
            message = await receive()
            body.extend(message.get("body", b""))
            return message

        async def reply(message: Any) -> None:
            if message["type"] == "http.response.start" and _is_handshake(bytes(body)):
                self._sessions.add(session := secrets.token_hex(16).encode())
                message = message | {"headers": [*message["headers"], (_SESSION, session)]}
            await send(message)

        await self._app(scope, listen, reply)

    def _lose_everything(self) -> None:
        self._sessions.clear()
        while self._hang_ups:
            self._hang_ups.pop()()


def _is_handshake(body: bytes) -> bool:
    with suppress(JsonError):
        return isinstance(call := parse_json(body), dict) and call.get("method") == "initialize"
    return False
