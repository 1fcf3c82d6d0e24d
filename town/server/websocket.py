"""The WebSocket surface: it turns a connection into a link, and the rest is shared with memory."""

from dataclasses import replace
from typing import Any

import trio

from actors import Link, LinkClosed, open_background
from protocol.refusals import Refused
from town.base.serving.hosting import HANG_UP, STOPPING
from town.server.rest import caller_of, headers_of, send_refusal
from town.service.connection import Flush, serve_link
from town.service.dispatcher import Caller, Dispatcher

_GOING_AWAY = 1001
_POLICY_VIOLATION = 1008
_CLOSE_PATIENCE_S = 1.0
_SUBPROTOCOL = "town"
_KEY_MARK = "bearer."


class AsgiLink(Link):
    """The server's end of a WebSocket that has been accepted."""

    def __init__(self, receive: Any, send: Any) -> None:
        self._receive_event, self._send_event = receive, send
        self._closed = self._ended = False

    async def _send(self, frame: bytes) -> None:
        if self._ended:
            raise LinkClosed
        if self._closed:
            await trio.lowlevel.checkpoint()  # Its reader stays for the peer's answer to the close.
        else:
            await self._send_event({"type": "websocket.send", "text": frame.decode()})

    async def _receive(self) -> bytes:
        if self._ended or (event := await self._receive_event())["type"] == "websocket.disconnect":
            self._ended = True
            raise LinkClosed
        frame: bytes = event["bytes"] if event.get("text") is None else event["text"].encode()
        return frame

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        if not self._closed:
            self._closed = True
            await self._send_event({"type": "websocket.close", "code": code, "reason": reason})


async def serve_websocket(
    dispatcher: Dispatcher, heartbeat_s: float, path: dict[str, str], scope: Any, receive: Any, send: Any
) -> None:
    caller, offered = caller_of(headers_of(scope), path.get("run_id", "")), scope["subprotocols"]
    # A browser cannot set a header here, so it may offer its key as a subprotocol.
    if keys := [it.removeprefix(_KEY_MARK) for it in offered if it.startswith(_KEY_MARK)]:
        caller = replace(caller, bearer=keys[0])
    await receive()
    link = AsgiLink(receive, send)
    try:
        async with dispatcher.connected(caller) as revoked:
            await send(
                {"type": "websocket.accept", "subprotocol": _SUBPROTOCOL if _SUBPROTOCOL in offered else None}
            )
            await _serve(link, dispatcher, caller, heartbeat_s, scope["state"], revoked)
    except Refused as refusal:
        await send_refusal(send, refusal, "websocket.")
    else:
        async for _ in link:  # Hypercorn cannot end a connection whose frames are still queued.
            pass


async def _serve(
    link: AsgiLink,
    dispatcher: Dispatcher,
    caller: Caller,
    heartbeat_s: float,
    state: Any,
    revoked: trio.Event,
) -> None:
    async def close_when_stopping(flush: Flush) -> None:
        await state[STOPPING].wait()
        await flush()
        await link.aclose(_GOING_AWAY)

    async def close_when_revoked() -> None:
        await revoked.wait()
        nursery.start_soon(link.aclose, _POLICY_VIOLATION, "The API key has been revoked.")
        await trio.sleep(_CLOSE_PATIENCE_S)
        state[HANG_UP]()

    async with open_background() as nursery:
        if caller.bearer:
            nursery.start_soon(close_when_revoked)
        await serve_link(
            link,
            dispatcher,
            caller,
            heartbeat_s=heartbeat_s,
            hang_up=state[HANG_UP],
            beside=close_when_stopping,
        )
