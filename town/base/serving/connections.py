"""A server's open connections, each served by Hypercorn's handler.

A connection is spare while it owes the server something: a request, the rest of one, or a WebSocket's first
frame. Spare ones are closed after a time, and sooner if the process is running out of file descriptors.
"""

from __future__ import annotations

import logging
import math
import os
import resource
import ssl
from contextlib import suppress
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Event, RawData, Updated
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from town.base.serving.hosting import HANG_UP, STOPPING
from town.base.serving.lingering import lingering
from town.base.serving.origins import App

_CONNECTION = "connection"
# For the store, the sandbox's workers and calls to other servers.
_DESCRIPTORS_KEPT = 256
_SWEEPS_IN_IDLE_TIME = 15

logger = logging.getLogger("town.server")


class Connections:
    def __init__(self, app: App, config: Config, tls: ssl.SSLContext | None) -> None:
        self.app = ASGIWrapper(_watching(lingering(app)))
        self.config = config
        self.context = WorkerContext(None)
        self.open: set[_Connection] = set()
        self.spare: dict[_Connection, float] = {}
        """When to close each. The one that has been spare for longest is first."""
        self._tls = tls
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._open_max = limit - min(_DESCRIPTORS_KEPT, limit // 4) if limit > 0 else math.inf

    async def serve(self, stream: trio.SocketStream) -> None:
        connection = _Connection(self, stream, self._tls)
        self.open.add(connection)
        connection.become_spare()
        if len(self.open) > self._open_max:
            next(iter(self.spare)).hang_up()
        try:
            await connection.run()
        except Exception:
            logger.exception("a connection failed")
        finally:
            connection.hang_up()

    async def close_the_idle(self) -> None:
        """If cancelled, it drops every connection."""
        try:
            while True:
                await trio.sleep(self.config.keep_alive_timeout / _SWEEPS_IN_IDLE_TIME)
                now = trio.current_time()
                for connection in [it for it, closes_at in self.spare.items() if closes_at <= now]:
                    connection.hang_up()
        finally:
            for connection in list(self.open):
                connection.hang_up()

    async def stop_taking_requests(self) -> None:
        await self.context.terminated.set()
        for connection in [it for it in self.open if it.is_idle]:
            connection.hang_up()


class _NoTimer:
    """Hypercorn starts a task for each pause between requests, which keeps even a closed socket open."""

    async def restart(self, *_: object) -> None:
        pass


class _Connection(TCPServer):
    def __init__(self, server: Connections, stream: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        state: Any = {HANG_UP: self.hang_up, STOPPING: server.context.terminated, _CONNECTION: self}
        wire: Any = trio.SSLStream(stream, tls, server_side=True, https_compatible=True) if tls else stream
        super().__init__(server.app, server.config, server.context, state, wire)
        self.idle_task = _NoTimer()  # type: ignore[assignment]
        self.is_idle = True
        self._is_plain = tls is None
        self._server = server
        self._socket = stream.socket

    def hang_up(self) -> None:
        self._socket.close()
        self._server.open.discard(self)
        self._server.spare.pop(self, None)

    def become_spare(self) -> None:
        self._server.spare.pop(self, None)
        if self in self._server.open:
            self._server.spare[self] = trio.current_time() + self.config.keep_alive_timeout

    def become_busy(self) -> None:
        if not self.is_idle:  # An app may read the end of a request that it has answered.
            self._server.spare.pop(self, None)

    def note_progress(self) -> None:
        if self in self._server.spare:
            self.become_spare()

    def stay_while_there_is_room(self) -> None:
        if self in self._server.spare:
            self._server.spare[self] = math.inf

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, Updated):
            # A request that has only begun gets the whole time to arrive.
            if event.idle or self.is_idle:
                self.become_spare()
            self.is_idle = event.idle
        elif not isinstance(event, RawData):
            await super().protocol_send(event)
        elif event.data and (rest := self._write_at_once(event.data)):
            await super().protocol_send(RawData(rest))

    def _write_at_once(self, data: bytes) -> bytes:
        """What the socket had no room for. Hypercorn's own write takes two passes of the scheduler."""
        if self._is_plain and not self.send_lock.locked():
            with suppress(OSError):
                return data[os.write(self._socket.fileno(), data) :]
        return data


def _watching(app: App) -> App:
    async def watched(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await app(scope, receive, send)
            return
        connection: _Connection = scope["state"][_CONNECTION]

        async def receive_and_note() -> Any:
            event = await receive()
            if event["type"] == "websocket.connect":
                connection.stay_while_there_is_room()
            elif event.get("more_body"):
                connection.note_progress()
            elif not event["type"].endswith("disconnect"):
                connection.become_busy()
            return event

        async def send_response(event: Any) -> None:
            if event["type"] == "http.response.start":
                connection.become_busy()
            # Hypercorn closes or recycles a connection inside the last send, and Quart cancels that halfway.
            is_last = event["type"] == "http.response.body" and not event.get("more_body")
            with trio.CancelScope(shield=is_last):
                await send(event)

        await app(scope, receive_and_note, send_response if scope["type"] == "http" else send)

    return watched
