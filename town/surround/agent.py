"""The agent's process, under a supervisor: starting it, finding its port, killing it, and restarting it."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio
from trio.testing import wait_all_tasks_blocked

from actors import Actor, Restart, Supervisor, open_background
from town.base.programs import Output
from town.surround.diagnosis import why_it_exited
from town.surround.history import Recorder
from town.surround.seal import Process, Sandbox
from town.surround.seal.sandbox import Launch

GRACE_S = 30.0
"""After SIGTERM, as Kubernetes allows."""

_KNOCK_S = 0.01
_DRAIN_S = 0.5
_TAIL_BYTES = 1 << 15
_EXCEPTION = re.compile(r"^[ |]*(?:[a-z_][\w.]*\.)?([A-Z]\w*(?:Error|Exception|Timeout))\b.*", re.MULTILINE)

Start = Callable[[Launch, str], Awaitable[Process]]
"""It is given the nonce that was filled in, too."""


class AgentFailed(Exception):
    """The agent did not start, or it ended. The history says how."""


class Died(Exception):
    """Tells the supervisor to start the agent again."""


class _Life(Actor[None, None]):
    def __init__(self, live: Callable[[], Awaitable[None]]) -> None:
        self._live = live

    async def run(self) -> None:
        await self._live()


class Agent:
    def __init__(
        self,
        sandbox: Sandbox,
        history: Recorder,
        supervisor: Supervisor,
        launch: Callable[[str, str], Launch],
        start: Start,
    ) -> None:
        """`launch` is given a request and its nonce, to fill into the command."""
        self.sandbox = sandbox
        self.output = Output()
        self.failed = trio.Event()
        self.is_up = trio.Event()
        self.lives = 0
        self.on_start_refused: Callable[[], object] = bool
        self.history = history
        self._supervisor = supervisor
        self._launch = launch
        self._start = start
        self._processes: set[Process] = set()
        self._doomed: set[Process] = set()
        self._excused = 0
        self._nonce = "0" * 10

    async def run_once(self, request: str, nonce: str, stdout: Output) -> int | None:
        """Its exit status, or None if Town killed it."""
        ended, status = trio.open_memory_channel[int | None](1)

        async def live() -> None:
            ended.send_nowait(await self._live(replace(self._launch(request, nonce), stdout=stdout), nonce))

        self.lives += 1
        await self._supervisor.spawn(f"agent-{self.lives}", partial(_Life, live), restart=Restart.TEMPORARY)
        return await status.receive()

    async def keep_serving(
        self, greet: Callable[[], Awaitable[None]], pipes: Callable[[], dict[str, int]] = dict
    ) -> None:
        """Run it, and again after each kill. `greet` returns once a life can be called."""

        async def live() -> None:
            self.lives += 1
            async with open_background() as background:
                launch = replace(self._launch("", self._nonce), **pipes())  # type: ignore[arg-type]
                status = await self._live(
                    launch, self._nonce, partial(background.start_soon, self._greet, greet)
                )
            was_up = self.is_up.is_set()
            if was_up:
                self.is_up = trio.Event()
            if status is not None and not was_up and len(self.history.fired) > self._excused:
                # To stop when a service is down at the start is sound, and a supervisor tries again.
                self._excused = len(self.history.fired)
                self.on_start_refused()
            elif status is not None:
                return self.fail(*why_it_exited(status, self.tail(), was_up=was_up))
            raise Died

        await self._supervisor.spawn("agent", partial(_Life, live), restart=Restart.TRANSIENT)

    async def start_beside(self, name: str, argv: list[str]) -> int:
        """Start another of the user's servers, which is never killed. Returns its port."""

        async def watch(process: Process) -> None:
            status = await process.wait()
            self.fail(f"the agent {name} end with status {status}", "Its output should say why.")

        known = self.sandbox.ports()
        launch = replace(self._launch("", self._nonce), argv=argv, output=self.output, apart=True)
        with trio.move_on_after(self.history.profile.limits.start_seconds), suppress(OSError):
            self.sandbox.nursery.start_soon(watch, await self.sandbox.start(launch))
            port = (await self.new_ports(known))[0]
            self.sandbox.intercept(port)
            return port
        self.fail(f"the agent {name} never listen on any port", "Check its command.")
        return await trio.sleep_forever()

    async def wait_until_up(self) -> None:
        while not self.is_up.is_set():
            await self.is_up.wait()

    async def kill(self) -> bool:
        if not (doomed := self._doom("SIGKILL")):
            return False
        for process in doomed:
            await process.kill()
            await process.wait()  # Until then it could still read the reply that is being held.
        return True

    async def terminate(self) -> bool:
        async def kill_later(process: Process) -> None:
            with self.sandbox.clock.alarm(GRACE_S, real_s=2):
                await process.wait()
            if process in self._processes:
                await process.kill()

        for process in (doomed := self._doom("SIGTERM")):
            await process.terminate()
            self.sandbox.nursery.start_soon(kill_later, process)
        await self.sandbox.clock.sleep(0)
        return bool(doomed)

    async def new_ports(self, known: list[int]) -> list[int]:
        """Wait until it listens somewhere new and is idle. The latest port comes first."""
        while not (ports := [port for port in self.sandbox.ports() if port not in known]):
            await self.sandbox.clock.sleep(_KNOCK_S + self.sandbox.clock.silence_s / 10)
        await self.sandbox.clock.sleep(0)
        return [port for port in self.sandbox.ports() if port not in known][::-1] or ports

    def fail(self, seen: str, fix: str) -> None:
        if not self.failed.is_set():
            self.history.record("agent_failed", {"seen": seen, "fix": fix, "exception": self.exception(0)})
            self.failed.set()

    def tail(self, since: int = 0) -> str:
        """The end of its output, from the point at which `output.size` was `since`."""
        size = min(self.output.size - since, _TAIL_BYTES)
        return self.output.kept[-size:].decode(errors="replace") if size else ""

    def exception(self, since: int) -> str:
        """The last line in its output that names an exception."""
        lines = [found[0].strip(" |\r") for found in _EXCEPTION.finditer(self.tail(since))]
        return lines[-1][:300] if lines else ""

    async def _live(self, launch: Launch, nonce: str, on_start: Callable[[], object] = bool) -> int | None:
        try:
            process = await self._start(replace(launch, output=self.output), nonce)
        except OSError as error:
            self.fail(f"a command that cannot be run ({error.strerror})", "Check its first word.")
            await trio.sleep_forever()
        self._processes.add(process)
        on_start()
        status = await process.wait()
        self._processes.discard(process)
        with self.sandbox.clock.owing(), trio.move_on_after(_DRAIN_S):
            if process in self._doomed:
                await process.kill()  # Whatever it left behind.
            await wait_all_tasks_blocked()  # Its last output is then read.
        return None if process in self._doomed else status

    async def _greet(self, greet: Callable[[], Awaitable[None]]) -> None:
        limit_s = self.history.profile.limits.start_seconds
        with (
            trio.move_on_after(limit_s),
            self.sandbox.clock.alarm(self.history.profile.limits.horizon_seconds),
        ):
            try:
                await greet()
            except AgentFailed as failure:
                return self.fail(*failure.args)
            self.history.record("agent_ready", {})
            return self.is_up.set()
        fix = "If it runs once and exits, call it as a command. If it is slow, raise limits.start_seconds."
        return self.fail(
            "it never listen on any port" if not self.sandbox.ports() else "it never become ready", fix
        )

    def _doom(self, signal: str) -> set[Process]:
        if doomed := self._processes - self._doomed:
            self._doomed |= doomed
            self.history.record("agent_killed", {"signal": signal})
            if self.is_up.is_set():
                self.is_up = trio.Event()
        return doomed
