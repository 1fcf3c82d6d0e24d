"""The daemon: a store, the services on it, and the web app, from start to clean shutdown."""

import os
import secrets
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

import trio

from actors import open_background, open_supervisor
from town.base.files import create_secret
from town.base.places import home
from town.coordinator.scopes import Scopes
from town.coordinator.stores import open_store
from town.server.app import build_app
from town.server.hosting import listen, serve_app
from town.service.connection import HEARTBEAT_S
from town.service.dispatcher import Dispatcher
from town.service.runs import Runs

ADMIN_TOKEN_FILE = "admin-token"


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 0
    store: str | None = None
    heartbeat_s: float = HEARTBEAT_S
    allowed_hosts: tuple[str, ...] = ()


def admin_token() -> str:
    """From `TOWN_ADMIN_TOKEN`, or else from an owner-only file that is made on first use."""
    if token := os.environ.get("TOWN_ADMIN_TOKEN", "").strip():
        return token
    return create_secret(home() / ADMIN_TOKEN_FILE, secrets.token_hex(32).encode()).decode().strip()


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Dispatcher]:
    """Everything that the daemon does, with no network in front of it."""
    async with open_store(settings.store) as store, open_supervisor(name="town") as root:
        scopes = Scopes(store, await root.supervise("coordinator"))
        yield Dispatcher(Runs(scopes).handlers(), admin_token())


async def run_daemon(settings: Settings, on_ready: Callable[[str], object]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` is given the address."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        listener = listen(settings.host, settings.port)
        async with open_services(settings) as dispatcher, open_background() as nursery:
            stopped = trio.Event()

            async def serve(task_status: trio.TaskStatus[None]) -> None:
                await serve_app(
                    build_app(dispatcher, settings.heartbeat_s),
                    listener,
                    until=partial(anext, signals),
                    hosts=settings.allowed_hosts,
                    task_status=task_status,
                )
                stopped.set()

            await nursery.start(serve)
            on_ready(listener.url)
            await stopped.wait()
