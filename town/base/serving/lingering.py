"""Answering a request before its body has been read, as a refusal of its size does.

Hypercorn queues the body for the app, and stalls for good if the app has gone. The client would wait on a
connection that looks alive.
"""

from typing import Any

import trio

from actors import open_background
from town.base.serving.origins import App

LINGER_S = 2.0


def lingering(app: App) -> App:
    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope["headers"]) if scope["type"] == "http" else {}
        if headers.get(b"content-length", b"0") == b"0" and b"transfer-encoding" not in headers:
            await app(scope, receive, send)
        else:
            await _Upload(receive, send).serve(app, scope)

    return wrapped


class _Upload:
    def __init__(self, receive: Any, send: Any) -> None:
        self._receive, self._send = receive, send
        self._read = trio.Event()
        self._early = False

    async def serve(self, app: App, scope: Any) -> None:
        await app(scope, self._receive_and_note, self._send_or_hold)
        if self._early:
            async with open_background() as nursery:
                nursery.start_soon(self._discard_the_rest)
                # Closing on unread bytes resets the connection, which can destroy the answer on its way.
                with trio.move_on_after(LINGER_S):
                    await self._read.wait()
                await self._send({"type": "http.response.body"})

    async def _receive_and_note(self) -> Any:
        event = await self._receive()
        if not event.get("more_body"):
            self._read.set()
        return event

    async def _send_or_hold(self, event: Any) -> None:
        if event["type"] == "http.response.start" and not self._read.is_set():
            self._early = True
            event = event | {"headers": [*event["headers"], (b"connection", b"close")]}
        elif self._early:
            event = event | {"more_body": True}
        await self._send(event)

    async def _discard_the_rest(self) -> None:
        while (await self._receive_and_note())["type"] != "http.disconnect":
            pass
