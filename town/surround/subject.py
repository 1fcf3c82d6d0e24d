"""The agent's process: starting it, finding its port, killing it, and starting it again."""

import re
import socket
from collections.abc import Mapping

import trio

from actors import ProcessGroup, open_background
from town.agents.a2a.client import Client, Connection
from town.agents.a2a.discovery import discover
from town.base.http import HttpFailure
from town.base.programs import Output, open_program
from town.path.checks.observations import Failure
from town.path.probe import Probe, as_failure
from town.surround.environment import agent_environment
from town.surround.plan import Plan, fill

_ANNOUNCEMENT = re.compile(
    rb"(?:listening|running|serving) (?:on|at):? +"
    rb"http://(127\.0\.0\.1|0\.0\.0\.0|localhost|\[::1?\]):([1-9]\d{0,4})\D",
    re.I,
)
_LINE_BYTES = 200
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_KNOCK_S = 0.02


class AgentFailed(Exception):
    """The agent did not start, or it ended. The ledger says how."""


class _Announcements(Output):
    """Output that is also searched for the agent's address."""

    def __init__(self) -> None:
        super().__init__()
        self.expect(None)

    def expect(self, url: str | None) -> None:
        """Begin a life of the agent, whose address may be known already."""
        self.url, self.known, self._tail = url, trio.Event(), b""
        if url:
            self.known.set()

    def add(self, chunk: bytes | bytearray) -> None:
        super().add(chunk)
        if self.url is None:
            self._tail = self._tail[-_LINE_BYTES:] + chunk
            if found := _ANNOUNCEMENT.search(self._tail):
                host = found[1].decode()
                self.url = f"http://{_LOOPBACK.get(host, host)}:{found[2].decode()}"
                self.known.set()


class Subject:
    def __init__(self, plan: Plan, probe: Probe, connection: Connection) -> None:
        self.output = _Announcements()
        self.launched = trio.Event()
        self._plan = plan
        self._probe = probe
        self._connection = connection
        self._group: ProcessGroup | None = None
        self._killed: ProcessGroup | None = None
        self._clients: list[Client] = []
        self._ready = trio.Event()

    async def clients(self) -> list[Client]:
        """The ways to call the agent, once it is serving."""
        await self._ready.wait()
        return self._clients

    def kill(self) -> None:
        if self._group is not None:
            self._group.kill()
            self._killed, self._group, self._ready = self._group, None, trio.Event()
            self._probe.record("agent_killed", {}, observer="town")

    async def keep_running(self, places: Mapping[str, str]) -> None:
        """Run the agent, and again after each `kill`. Raises `AgentFailed` if it ends in any other way."""
        while True:
            try:
                status = await self._live(places)
            except OSError as error:
                seen = f"a command that cannot be run ({error.strerror})"
                raise self._failed(Failure("agent_not_run", seen, "Check its first word.")) from None
            if status is not None:
                fix = "Its output should say why. It must stay in the foreground."
                raise self._failed(Failure("agent_exited", f"its process end with status {status}", fix))

    async def _live(self, places: Mapping[str, str]) -> int | None:
        """The exit status of one life, or None if Town ended it."""
        port = _reserve_port() if self._plan.uses("port") else None
        self.output.expect(f"http://127.0.0.1:{port}" if port else None)
        places = {**places, "port": str(port)}
        env = agent_environment(self._plan.profile.env, places)
        argv = [fill(word, places) for word in self._plan.argv]
        async with (
            open_program(argv, env, self.output, self._plan.directory) as group,
            open_background() as background,
        ):
            self.launched.set()
            background.start_soon(self._meet, group)
            status = await group.leader.wait()
        return None if self._killed is group else status

    async def _meet(self, group: ProcessGroup) -> None:
        limit_s = self._plan.profile.limits.start_seconds
        fix = "Print `listening on http://127.0.0.1:PORT`, or give the agent $port."
        failure = Failure("agent_not_serving", f"no address in its output after {limit_s:g} s", fix)
        with trio.move_on_after(limit_s):
            await self.output.known.wait()
            fix = "Serve on that port, or raise limits.start_seconds."
            failure = Failure("agent_not_serving", f"no card on its port after {limit_s:g} s", fix)
            while True:
                try:
                    agent = await discover(
                        self._connection, f"{self.output.url}{self._plan.profile.a2a_path}"
                    )
                except HttpFailure as refusal:
                    if refusal.category not in ("transport_error", "http_status_503"):
                        failure = as_failure(refusal)
                        break
                    await trio.sleep(_KNOCK_S)
                else:
                    self._probe.saw_card(agent.card_url, agent.card)
                    self._group, self._clients = group, agent.clients
                    self._ready.set()
                    return
        raise self._failed(failure)

    def _failed(self, failure: Failure) -> AgentFailed:
        self._probe.record("agent_failed", failure, observer="town")
        return AgentFailed()


def _reserve_port() -> int:
    """A port that the system chose, and will not choose again while it lingers in TIME_WAIT.

    A server that sets SO_REUSEADDR, as nearly all do, can bind it at once.
    """
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])
