"""Links over WebSockets. Frames travel as text, so that any language can read them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from actors._errors import LinkClosed
from actors._links import FRAME_BYTES_MAX, Link
from actors._tasks import open_background

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

_CLOSE_TIMEOUT_S = 1.0
_READ_BYTES = 1 << 18


class WebSocketLink(Link):
    """Wraps either end of a trio-websocket connection."""

    def __init__(self, connection: WebSocketConnection) -> None:
        from trio_websocket import ConnectionClosed

        self._connection = connection
        self._sending = trio.StrictFIFOLock()
        self._closed_error = ConnectionClosed

    async def _send(self, frame: bytes) -> None:
        async with self._sending:
            try:
                await self._connection.send_message(frame.decode())
            except self._closed_error as error:
                raise LinkClosed from error
            except trio.Cancelled:
                await trio.aclose_forcefully(self._connection)  # Half a frame may be out.
                raise

    async def _receive(self) -> bytes:
        try:
            message = await self._connection.get_message()
        except self._closed_error as error:
            raise LinkClosed from error
        return message.encode() if isinstance(message, str) else message

    async def aclose(self) -> None:
        with trio.move_on_after(_CLOSE_TIMEOUT_S):
            await self._connection.aclose()


@asynccontextmanager
async def open_websocket_link(
    url: str, *, headers: Sequence[tuple[str, str]] = (), connect_timeout_s: float = 10.0
) -> AsyncIterator[Link]:
    """Dial a `ws://` or `wss://` address. Raises `LinkClosed` if no link comes of it."""
    import trio_websocket

    connection = None
    try:
        # A rejected handshake is raised by the connection's own task, so it comes out of the nursery.
        async with open_background() as nursery:
            with trio.fail_after(connect_timeout_s):
                connection = await trio_websocket.connect_websocket_url(
                    nursery,
                    url,
                    extra_headers=[(name.encode(), value.encode()) for name, value in headers],
                    max_message_size=FRAME_BYTES_MAX,
                    receive_buffer_size=_READ_BYTES,
                )
            async with WebSocketLink(connection) as link:
                yield link
    except (OSError, trio.TooSlowError, trio_websocket.HandshakeError) as error:
        if connection is not None:
            raise
        raise LinkClosed(f"could not connect: {error!r}") from error
