"""The WebSocket surface: it turns a connection into a link, and the rest is shared with memory."""

from typing import Any

from quart import Blueprint, Websocket, websocket

from actors import Link, open_background
from town.server.hosting import HANG_UP, STOPPING
from town.server.rest import caller_of
from town.service.connection import serve_link
from town.service.dispatcher import Dispatcher

_GOING_AWAY = 1001


class QuartLink(Link):
    """Quart cancels the handler when the peer goes, so this link never reports its own end."""

    def __init__(self, socket: Websocket) -> None:
        self._socket = socket

    async def _send(self, frame: bytes) -> None:
        await self._socket.send(frame.decode())

    async def _receive(self) -> bytes:
        frame = await self._socket.receive()
        return frame.encode() if isinstance(frame, str) else frame or b""

    async def aclose(self) -> None:
        await self._socket.close(1000)


def websocket_routes(dispatcher: Dispatcher, heartbeat_s: float) -> Blueprint:
    routes = Blueprint("websocket", __name__)

    @routes.websocket("/ws")
    @routes.websocket("/runs/<run_id>/ws")
    async def connect(run_id: str = "") -> None:
        socket: Any = websocket._get_current_object()  # type: ignore[attr-defined]
        await socket.accept()
        caller, hang_up = caller_of(socket, run_id), socket.scope["state"][HANG_UP]
        async with open_background() as nursery:
            nursery.start_soon(close_when_stopping, socket)
            await serve_link(QuartLink(socket), dispatcher, caller, heartbeat_s=heartbeat_s, hang_up=hang_up)

    async def close_when_stopping(socket: Any) -> None:
        await socket.scope["state"][STOPPING].wait()
        await socket.close(_GOING_AWAY)

    return routes
