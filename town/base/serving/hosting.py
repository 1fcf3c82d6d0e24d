"""Serving a Quart app on Hypercorn's Trio worker.

Town runs the accept loop itself. Hypercorn shields its writes from cancellation, so only closing the
socket frees a connection whose peer has stopped reading, and only this loop has the sockets.
"""

from __future__ import annotations

import logging
import socket
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import trio

from actors import FRAME_BYTES_MAX, open_background
from town.base.errors import InputError
from town.base.serving.lingering import lingering
from town.base.serving.origins import App, guard_origins
from town.base.urls import is_loopback

if TYPE_CHECKING:
    import ssl

DRAIN_S = 3.0
IDLE_S = 75.0
"""For an HTTP connection. It is longer than proxies keep theirs, so that they close first."""
HANG_UP = "hang_up"
"""The key, in a request's ASGI state, of a function that drops its connection at once."""
STOPPING = "stopping"
"""The key there of an event that is set when the server begins to drain."""

_BACKLOG = 4096
logger = logging.getLogger("town.server")


@dataclass(frozen=True)
class Listener:
    """A port that already queues connections, so clients may be started before the server is."""

    socket: socket.socket
    tls: ssl.SSLContext | None = None

    @property
    def loopback(self) -> bool:
        return is_loopback(self.socket.getsockname()[0])

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def listen(host: str, port: int, tls: ssl.SSLContext | None = None) -> Listener:
    """Raises `InputError` if the address cannot be used."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return Listener(socket.create_server((host, port), family=family, backlog=_BACKLOG), tls)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {cause}. Choose another --host, or --port 0."
        ) from None


async def serve_app(
    app: Any,
    listener: Listener,
    *,
    until: Callable[[], Awaitable[object]] = trio.sleep_forever,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve an ASGI app until `until` returns, then give open requests `DRAIN_S` to finish.

    If cancelled, every connection is dropped at once. `hosts` are further names for a loopback server,
    and `origins` are other sites whose pages may call it.
    """
    from hypercorn.app_wrappers import ASGIWrapper
    from hypercorn.config import Config
    from hypercorn.trio.lifespan import Lifespan
    from hypercorn.trio.tcp_server import TCPServer
    from hypercorn.trio.worker_context import WorkerContext

    config = Config()
    config.websocket_max_message_size = FRAME_BYTES_MAX
    config.keep_alive_timeout = IDLE_S
    config.include_server_header = False
    config.errorlog = logger
    guarded = guard_origins(app, loopback=listener.loopback, hosts=hosts)
    if origins:
        from town.base.serving.cors import allow_origins

        guarded = allow_origins(guarded, origins)
    wrapped = ASGIWrapper(_finishing(lingering(guarded)))
    context = WorkerContext(None)
    streams: set[trio.SocketStream] = set()

    async def serve_connection(stream: trio.SocketStream) -> None:
        streams.add(stream)
        state: Any = {HANG_UP: stream.socket.close, STOPPING: context.terminated}
        wire: Any = stream
        if listener.tls is not None:
            wire = trio.SSLStream(stream, listener.tls, server_side=True, https_compatible=True)
        try:
            await TCPServer(wrapped, config, context, state, wire).run()
        except Exception:
            logger.exception("a connection failed")
        finally:
            streams.discard(stream)

    async def drop_connections_at_the_end() -> None:
        try:
            await trio.sleep_forever()
        finally:
            for stream in streams:
                stream.socket.close()

    lifespan = Lifespan(wrapped, config, {})
    async with open_background() as background:
        await background.start(lifespan.handle_lifespan)
        await lifespan.wait_for_startup()
        async with open_background() as connections:
            connections.start_soon(drop_connections_at_the_end)
            async with open_background() as accepting:
                await accepting.start(_accept, listener, serve_connection, connections)
                task_status.started()
                await until()
            await context.terminated.set()
            with trio.move_on_after(DRAIN_S):
                while streams:  # noqa: ASYNC110 - once, at shutdown
                    await trio.sleep(0.01)
        await lifespan.wait_for_shutdown()


def _finishing(app: App) -> App:
    """Hypercorn closes or recycles a connection inside the last send, and Quart cancels that halfway."""

    async def wrapped(scope: Any, receive: Any, send: Any) -> None:
        async def send_whole(event: Any) -> None:
            is_last = event["type"] == "http.response.body" and not event.get("more_body")
            with trio.CancelScope(shield=is_last):
                await send(event)

        await app(scope, receive, send_whole if scope["type"] == "http" else send)

    return wrapped


async def _accept(
    listener: Listener,
    handler: Callable[[trio.SocketStream], Awaitable[None]],
    connections: trio.Nursery,
    task_status: trio.TaskStatus[Any],
) -> None:
    accepting = trio.SocketListener(trio.socket.from_stdlib_socket(listener.socket))
    await trio.serve_listeners(handler, [accepting], handler_nursery=connections, task_status=task_status)
