"""Serving a Quart app on Hypercorn's Trio worker.

Town runs the accept loop itself. Hypercorn shields its writes from cancellation, so only closing the
socket frees a connection whose peer has stopped reading, and only this loop has the sockets.
"""

from __future__ import annotations

import logging
import resource
import socket
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import trio

from actors import FRAME_BYTES_MAX, open_background
from town.base.errors import InputError
from town.base.serving.origins import guard_origins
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
# macOS may refuse more than the first.
_OPEN_FILES = (10_240, 65_536)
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


def allow_many_connections() -> None:
    """Raise the limit on open files, in a process that is only a server."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        if soft != resource.RLIM_INFINITY and wanted > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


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
    from hypercorn.config import Config
    from hypercorn.trio.lifespan import Lifespan

    from town.base.serving.connections import Connections

    config = Config()
    config.websocket_max_message_size = FRAME_BYTES_MAX
    config.keep_alive_timeout = IDLE_S
    config.include_server_header = False
    config.errorlog = logger
    guarded = guard_origins(app, loopback=listener.loopback, hosts=hosts)
    if origins:
        from town.base.serving.cors import allow_origins

        guarded = allow_origins(guarded, origins)
    connections = Connections(guarded, config, listener.tls)
    lifespan = Lifespan(connections.app, config, {})
    async with open_background() as background:
        await background.start(lifespan.handle_lifespan)
        await lifespan.wait_for_startup()
        async with open_background() as serving:
            serving.start_soon(connections.close_the_idle)
            async with open_background() as accepting:
                await accepting.start(_accept, listener, connections.serve, serving)
                task_status.started()
                await until()
            await connections.stop_taking_requests()
            with trio.move_on_after(DRAIN_S):
                while connections.open:  # noqa: ASYNC110 - once, at shutdown
                    await trio.sleep(0.01)
        await lifespan.wait_for_shutdown()


async def _accept(
    listener: Listener,
    handler: Callable[[trio.SocketStream], Awaitable[None]],
    connections: trio.Nursery,
    task_status: trio.TaskStatus[Any],
) -> None:
    accepting = trio.SocketListener(trio.socket.from_stdlib_socket(listener.socket))
    await trio.serve_listeners(handler, [accepting], handler_nursery=connections, task_status=task_status)
