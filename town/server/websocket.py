"""The WebSocket surface: it turns a connection into a link, and the rest is shared with memory."""

from dataclasses import replace
from typing import Any

import trio
from quart import Blueprint, Response, Websocket, websocket

from actors import Link, open_background
from protocol.refusals import Refused
from town.base.serving.hosting import HANG_UP, STOPPING
from town.server.rest import caller_of, refusal_response
from town.service.connection import Flush, serve_link
from town.service.dispatcher import Caller, Dispatcher

_GOING_AWAY = 1001
_POLICY_VIOLATION = 1008
_CLOSE_PATIENCE_S = 1.0
_SUBPROTOCOL = "town"
_KEY_MARK = "bearer."


class QuartLink(Link):
    """Quart cancels the handler when the peer goes, so this link never reports its own end."""

    def __init__(self, socket: Websocket) -> None:
        self._socket = socket
        self._closed = False

    async def _send(self, frame: bytes) -> None:
        await self._socket.send(frame.decode())

    async def _receive(self) -> bytes:
        frame = await self._socket.receive()
        return frame.encode() if isinstance(frame, str) else frame or b""

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        if not self._closed:
            self._closed = True
            await self._socket.close(code, reason)


def websocket_routes(dispatcher: Dispatcher, heartbeat_s: float) -> Blueprint:
    routes = Blueprint("websocket", __name__)

    @routes.websocket("/ws")
    @routes.websocket("/runs/<run_id>/ws")
    async def connect(run_id: str = "") -> Response | None:
        socket: Any = websocket._get_current_object()  # type: ignore[attr-defined]
        caller, offered = caller_of(socket, run_id), socket.requested_subprotocols
        # A browser cannot set a header here, so it may offer its key as a subprotocol.
        if keys := [it.removeprefix(_KEY_MARK) for it in offered if it.startswith(_KEY_MARK)]:
            caller = replace(caller, bearer=keys[0])
        try:
            async with dispatcher.connected(caller) as revoked:
                await socket.accept(subprotocol=_SUBPROTOCOL if _SUBPROTOCOL in offered else None)
                await serve(socket, caller, revoked)
        except Refused as refusal:
            return refusal_response(refusal)
        return None

    async def serve(socket: Any, caller: Caller, revoked: trio.Event) -> None:
        hang_up, link = socket.scope["state"][HANG_UP], QuartLink(socket)

        async def close_when_stopping(flush: Flush) -> None:
            await socket.scope["state"][STOPPING].wait()
            await flush()
            await link.aclose(_GOING_AWAY)

        async def close_when_revoked() -> None:
            await revoked.wait()
            nursery.start_soon(link.aclose, _POLICY_VIOLATION, "The API key has been revoked.")
            await trio.sleep(_CLOSE_PATIENCE_S)
            hang_up()

        async with open_background() as nursery:
            if caller.bearer:
                nursery.start_soon(close_when_revoked)
            await serve_link(
                link,
                dispatcher,
                caller,
                heartbeat_s=heartbeat_s,
                hang_up=hang_up,
                beside=close_when_stopping,
            )

    return routes
