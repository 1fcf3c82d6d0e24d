"""The sandbox as its callers see it, and the supervisor that keeps it staffed."""

from __future__ import annotations

import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

import msgspec
import trio

from actors import Killed, Notice, Policy, Restart, Supervisor, open_background, open_supervisor
from protocol.atl import DEFAULT_LIMITS, AtlError, Limits
from protocol.atl.errors import over_limit
from town.base.errors import TownError
from town.tasks.sandbox.backlog import SLICE_S
from town.tasks.sandbox.dispatch import Dispatcher, past_deadline
from town.tasks.sandbox.fetchers import fetch_sample
from town.tasks.sandbox.messages import NULL, Call, Need, Settings, encode
from town.tasks.sandbox.run import Fetch, Run, SandboxResult
from town.tasks.sandbox.state import AgentState
from town.tasks.sandbox.template import Template
from town.tasks.sandbox.worker import Worker

TIMEOUT_S = 10.0
MEMORY_BYTES = 512 << 20
WORKERS_MAX = 32
CALL_BYTES_MAX = 16 << 20

_PATROL_S = SLICE_S / 2
_SURPLUS_IDLE_S = 5.0
# Any caller can have a worker killed, so no number of restarts may bring the sandbox down.
_RESTARTS = Policy(restarts_max=1 << 30, window_s=1.0, backoff_s=0.001, backoff_max_s=0.02)

logger = logging.getLogger("town.sandbox")


class Checked(msgspec.Struct, frozen=True):
    functions: dict[str, list[str]]
    """The parameters of each."""


class Sandbox:
    """Get one from `open_sandbox`. Any number of tasks may use it at once."""

    def __init__(
        self, fetch: Fetch, supervisor: Supervisor, template: Template, settings: Settings, workers: int
    ) -> None:
        self.fetch = fetch
        """What a run fetches with unless it is given something else."""
        self.supervisor, self._template, self._settings = supervisor, template, settings
        self._parallel = workers
        self._dispatcher = Dispatcher(workers)
        self._used = False
        self._patrol_asleep = trio.lowlevel.ParkingLot()
        self._hiring = 0

    @property
    def worker_pids(self) -> list[int]:
        return [worker.pid for worker in self._workers() if worker.pid]

    async def run(
        self,
        agent: AgentState,
        fn: str | None,
        args: Sequence[Any] = (),
        *,
        source: str | None = None,
        authored: bool = False,
        timeout_s: float = TIMEOUT_S,
        since_s: float | None = None,
        fetch: Fetch | None = None,
    ) -> SandboxResult:
        """Define the functions in `source`, if any, then call `fn` on JSON data. With no `fn`, only define.

        One agent's runs go in the order of these calls, and `timeout_s` includes waiting for that. It
        counts from `since_s` on the monotonic clock, if the caller's work began earlier.

        A program's failure is in the outcome. If `authored`, it leaves the agent only the exhibits.
        If this is cancelled, or `fetch` raises anything but `FetchError` or `AtlError`, the program is
        stopped and the agent is unchanged.
        """
        run = self.start(agent, Call(fn, args, source, authored), timeout_s, since_s or monotonic())
        return await self.finish(run, fetch)

    def start(self, agent: AgentState, call: Call, timeout_s: float, since_s: float) -> Run:
        """The first half of `run`, so one task can drive many. `finish` each in order, or `abandon` it."""
        if agent.key not in self._dispatcher.lanes:
            agent.drop_expired()
        try:
            run = Run(agent, call, _encoded(call), timeout_s, since_s)
        except AtlError as error:
            run = Run(agent, call, b"", timeout_s, since_s)
            run.outcome = SandboxResult(NULL, None, error, [], None, 0)
            return run
        self._used = True
        if self._patrol_asleep:
            self._patrol_asleep.unpark()
        self._dispatcher.submit(run)
        return run

    async def finish(self, run: Run, fetch: Fetch | None = None) -> SandboxResult:
        try:
            while run.outcome is None:
                if run.wanted:
                    await self._fetch_for(run, run.wanted, fetch or self.fetch)
                else:
                    await run.wait()
        except BaseException:
            self.abandon(run)
            raise
        return run.outcome

    def abandon(self, run: Run) -> None:
        if run.outcome is None:
            self._dispatcher.stop(run)

    async def check(self, source: str, *, timeout_s: float = TIMEOUT_S) -> Checked:
        """Parse and compile in a worker, running nothing. Raises `AtlError`."""
        nobody = AgentState(seed="")
        outcome = await self.run(nobody, None, source=source, timeout_s=timeout_s)
        if outcome.error:
            raise outcome.error
        return msgspec.json.decode(outcome.json, type=Checked)

    async def _fetch_for(self, run: Run, need: Need, fetch: Fetch) -> None:
        with trio.move_on_after(max(run.deadline_s - monotonic(), 0)):
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                failures = await run.fetch(need, fetch, self._settings.limits)
            except AtlError as error:
                self._dispatcher.stop(run, error)
            else:
                self._dispatcher.resume(run, need, failures)
            return
        self._dispatcher.stop(run, past_deadline(run, "It was waiting for a fetch."))

    async def _patrol(self, nursery: trio.Nursery) -> None:
        """One timer for every run's deadline. It rests while the sandbox does."""
        while True:
            if not (self._used or self._dispatcher.lanes):
                with trio.move_on_after(_SURPLUS_IDLE_S):
                    await self._patrol_asleep.park()
            self._used = False
            await trio.sleep(_PATROL_S)
            self._dispatcher.patrol()
            self._adjust_staff(nursery)

    def _adjust_staff(self, nursery: trio.Nursery) -> None:
        """A worker that is held up does not count, so that one caller's long task never delays another's."""
        wanted = max(min(self._parallel + 2 * self._dispatcher.held_up, WORKERS_MAX), self._parallel)
        for _ in range(wanted - len(self.supervisor.children) - self._hiring):
            self._hiring += 1
            nursery.start_soon(self._hire_extra)
        for worker in self._workers()[wanted:]:
            backlog = worker.backlog
            if not (backlog.sent or backlog.suspended) and monotonic() > backlog.until_s + _SURPLUS_IDLE_S:
                self._dispatcher.lose(backlog)
                worker.ref.exit()

    async def _hire_extra(self) -> None:
        try:
            await self._hire()
        except OSError as error:
            logger.warning("cannot start another sandbox worker: %s", error)
            await trio.sleep(1)
        finally:
            self._hiring -= 1

    async def _hire(self) -> None:
        await self.supervisor.spawn(
            "interpreter",
            lambda: Worker(self._template, self._dispatcher, self._settings),
            restart=Restart.TRANSIENT,
            deadline_s=float("inf"),
        )

    def _workers(self) -> list[Worker]:
        return [
            backlog.channel for backlog in self._dispatcher.backlogs if isinstance(backlog.channel, Worker)
        ]


@asynccontextmanager
async def open_sandbox(
    fetch: Fetch = fetch_sample,
    *,
    workers: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
    memory_bytes: int = MEMORY_BYTES,
) -> AsyncIterator[Sandbox]:
    """Keep `workers` warm (by default, one a core up to four) for the block. Raises `TownError`.

    Every `run` must have returned before the block ends. No process outlives it.
    """
    settings = Settings(limits, memory_bytes)
    template, workers = Template(settings), workers or min(os.cpu_count() or 1, 4)
    try:
        async with open_supervisor(_RESTARTS, name="sandbox", observer=_report) as supervisor:
            sandbox = Sandbox(fetch, supervisor, template, settings, workers)
            try:
                for _ in range(workers):
                    await sandbox._hire()
            except OSError as error:
                raise TownError(f"the sandbox cannot start: {error}.") from None
            async with open_background() as nursery:
                nursery.start_soon(sandbox._patrol, nursery)
                yield sandbox
    finally:
        await template.aclose()


def _encoded(call: Call) -> bytes:
    try:
        data = encode(call)
    except (TypeError, ValueError, RecursionError) as error:
        raise AtlError("runtime", f"the arguments and source must be JSON data: {error}") from None
    if len(data) > CALL_BYTES_MAX:
        raise over_limit("the arguments and source", CALL_BYTES_MAX, "bytes")
    return data


def _report(notice: Notice) -> None:
    if notice.error and not isinstance(notice.error, Killed):
        logger.error("a sandbox worker failed", exc_info=notice.error)
