"""A private daemon for one Track run, on a free loopback port or in memory alone."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import trio

from actors import Link, channel_pair, open_background, open_supervisor
from protocol import mailbox as m
from town.base.serving.hosting import Listener, listen, serve_app
from town.coordinator.scopes import Scopes
from town.coordinator.stores import open_store
from town.service.connection import serve_link
from town.service.dispatcher import Caller, Dispatcher
from town.service.runs import Runs
from town.track.gate import DaemonPlan, Gate

# Short, since an agent finds work whose wake-up was dropped at its next heartbeat.
_HEARTBEAT_S = 0.5


class RunDaemon:
    """It injects the profile's faults. `url` queues connections until `serve_http`."""

    def __init__(self, plan: DaemonPlan, scopes: Scopes, listener: Listener | None, nursery: trio.Nursery):
        self.scopes = scopes
        self.url = listener.url if listener else ""
        self._run_id = plan.run_id
        self._listener = listener
        self._nursery = nursery
        self._runs = Runs(scopes)
        self._gate = Gate(plan, scopes, nursery)
        # Nobody is told this admin token: the runner reaches the coordinator directly.
        self._dispatcher = Dispatcher(self._gate.guard(self._runs.handlers()), secrets.token_hex(32))

    async def create_run(self, request: m.CreateRun) -> m.RunCreated:
        return await self._runs.create(request, self._run_id)

    async def serve_http(self) -> None:
        """Load the web server. That is slow, so participants are started first."""
        if self._listener is not None:
            from town.server.app import build_app

            await self._nursery.start(serve_app, build_app(self._dispatcher, _HEARTBEAT_S), self._listener)

    @asynccontextmanager
    async def dial(self) -> AsyncIterator[Link]:
        """A connection to the run that stays in memory."""
        near, far = channel_pair()
        self._nursery.start_soon(self._serve, far)
        async with near:
            yield near

    async def fence_off(self, name: str) -> None:
        """End a dead participant's leases, and present each dead fence, which must be refused."""
        await self._gate.fence_off(name)

    async def _serve(self, link: Link) -> None:
        async with link:
            await serve_link(link, self._dispatcher, Caller(self._run_id), heartbeat_s=_HEARTBEAT_S)


@asynccontextmanager
async def open_run_daemon(plan: DaemonPlan) -> AsyncIterator[RunDaemon]:
    listener = listen("127.0.0.1", 0) if plan.network else None
    with listener.socket if listener else nullcontext():
        async with (
            open_store(str(plan.store)) as store,
            open_supervisor(name="coordinator") as supervisor,
            open_background() as nursery,
        ):
            yield RunDaemon(plan, Scopes(store, supervisor), listener, nursery)
