"""An HTTP client whose connections lead to the agent's port, inside its sandbox."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress

import httpx2
import trio

from actors import open_background
from town.base.http import HttpFailure
from town.surround.agent import Agent, AgentFailed
from town.surround.history import Answer
from town.surround.responders.upstream import join
from town.surround.seal import Sandbox

_READY_S, _READY_REAL_S = 60.0, 5.0
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Door:
    def __init__(self, sandbox: Sandbox, http: httpx2.AsyncClient) -> None:
        self.http = http
        self.port = 0
        self.ports: list[int] = []
        """All on which the agent listens, the likeliest first."""
        self._sandbox = sandbox

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    async def find(
        self, agent: Agent, probe: Callable[[], Awaitable[object]] = trio.lowlevel.checkpoint
    ) -> None:
        """Choose the first port on which `probe` raises no `HttpFailure`. Raises `AgentFailed`."""
        clock, others = self._sandbox.clock, list(self._sandbox.intercepted)
        await agent.new_ports(others)
        failure = HttpFailure("timeout", "no answer to its first request", "Its output should say why.")
        # It may yet open another port, or become ready on this one.
        with clock.alarm(_READY_S, real_s=_READY_REAL_S):
            for pause_s in pauses():
                self.ports = await agent.new_ports(others)
                for port in sorted(self.ports, key=lambda port: port != self.port):
                    try:
                        self.port = port
                        await probe()
                        return
                    except HttpFailure as error:
                        failure = error
                await clock.sleep(pause_s)
        raise AgentFailed(f"{failure}, on port {self.port}", failure.fix)

    async def connect(self, ours: trio.SocketStream) -> None:
        async with ours:
            with suppress(OSError):
                await join(ours, await self._sandbox.dial(self.port), self._sandbox.clock.nudge)


@asynccontextmanager
async def open_door(sandbox: Sandbox) -> AsyncIterator[Door]:
    path = os.fspath(sandbox.folder / "door")
    # A connection that is kept would be closed by the agent's server as soon as its clock moves.
    limits = httpx2.Limits(max_keepalive_connections=0)
    transport = httpx2.AsyncHTTPTransport(verify=_NO_TLS, trust_env=False, uds=path, limits=limits)
    headers = {"Accept-Encoding": "identity"}
    with trio.socket.socket(socket.AF_UNIX) as listener:
        await listener.bind(path)
        listener.listen()
        async with (
            httpx2.AsyncClient(transport=transport, trust_env=False, timeout=None, headers=headers) as http,
            open_background() as nursery,
        ):
            door = Door(sandbox, http)
            nursery.start_soon(trio.serve_listeners, door.connect, [trio.SocketListener(listener)])
            yield door


def answer_of(failure: HttpFailure) -> Answer:
    return Answer("lost" if failure.category == "transport_error" else "error", seen=str(failure))


def pauses() -> Iterator[float]:
    """Between polls, on the agent's clock."""
    pause_s = 0.02
    while True:
        yield pause_s
        pause_s *= 1.5
