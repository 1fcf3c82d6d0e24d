"""Putting an MCP server on stdio, on a port of its own, or beside another app."""

import hmac
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import trio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse

from actors import FRAME_BYTES_MAX
from town.base.serving.hosting import Listener, serve_app
from town.base.serving.origins import App
from town.server.bearer import bearer_in

PATH = "/mcp"

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


async def serve_stdio(server: Server[Any]) -> None:
    """Serve until stdin ends, or until cancelled."""
    lines: Any = _stdin_lines()
    async with aclosing(lines), stdio_server(stdin=lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(server: Server[Any], listener: Listener, *, bearer: str | None = None) -> None:
    """Serve at `PATH` until cancelled. With `bearer`, only to requests that carry that token."""
    async with mounted(server, Starlette()) as app:
        await serve_app(app if bearer is None else _demanding(bearer, app), listener)


def _demanding(bearer: str, app: App) -> App:
    refusal = PlainTextResponse("Send the header Authorization: Bearer TOKEN.", 401, _CHALLENGE)

    def is_known(scope: Any) -> bool:
        token = bearer_in(Headers(scope=scope)).encode("latin-1")
        return bool(token) and hmac.compare_digest(token, bearer.encode())

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        await (refusal if scope["type"] == "http" and not is_known(scope) else app)(scope, receive, send)

    return guarded


@asynccontextmanager
async def mounted(server: Server[Any], app: App) -> AsyncIterator[App]:
    """`app` with the server at `PATH`. It keeps no sessions, so any node can answer any request.

    It leaves the Host and Origin checks to `serve_app`.
    """
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=FRAME_BYTES_MAX,
    )

    async def both(scope: Any, receive: Any, send: Any) -> None:
        is_mcp = scope["type"] == "http" and scope["path"].removesuffix("/") == PATH
        await (manager.handle_request if is_mcp else app)(scope, receive, send)

    async with manager.run():
        yield both


async def _stdin_lines() -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so a signal would wait for the next line."""
    # Never closed: an abandoned thread may still be reading it.
    stdin = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    while line := await trio.to_thread.run_sync(stdin.readline, abandon_on_cancel=True):
        yield line
