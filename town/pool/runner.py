"""A pool run: a private daemon, workers in processes of their own, a fault, and a bundle."""

import secrets
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import trio

from actors import ProcessGroup, open_background
from protocol.access import IssueKey, Principal
from protocol.atl import AtlError
from protocol.operations import admin
from protocol.records import Event, Json
from protocol.refusals import Refused
from protocol.tasks import RunTask
from town.agents.clients.connecting import connect_tasks
from town.agents.clients.tasks import TaskClient
from town.agents.pipeline import run_downstream
from town.base.errors import InputError
from town.base.programs import Output, bare_environment, open_program
from town.base.serving.hosting import listen, serve_app
from town.coordinator.log import Reader
from town.coordinator.pools import facts
from town.coordinator.pools.machine import PoolMachine
from town.evidence.bundle import Bundle
from town.evidence.rerun import rerun_config
from town.evidence.writer import BundleWriter, open_writer
from town.pool import policy_checks as evaluator
from town.pool.checks import WRITER
from town.pool.profile import PoolProfile
from town.server.app import build_app
from town.service.assembly import Services, assemble
from town.service.dispatcher import Caller
from town.service.settings import Settings
from town.tasks.attempt import Answer
from town.tasks.http_fetcher import status_error
from town.tasks.sandbox.fetchers import fetch_sample, table_fetcher

TIMEOUT_S = 60.0

_POOL = "pool"
_START_PATIENCE_S = 10.0
_LOGGED: dict[object, str] = {
    facts.Won: "task_won",
    facts.Reopened: "task_reopened",
    facts.Failed: "task_failed",
    facts.Unparked: "task_unparked",
    facts.Completed: "task_completed",
}


async def run_pool(
    profile: PoolProfile, out: Path, rerun: list[str], timeout_s: float | None = None
) -> Bundle:
    """Raises `InputError`. If cancelled, no process and no bundle is left."""
    created_at = time.time()
    with open_writer(out, "pool") as writer:
        with tempfile.TemporaryDirectory(dir=writer.state_folder()) as scratch:
            settings = Settings(store=f"{scratch}/run.db", admin_token=secrets.token_hex(32), model="mock:v1")
            async with assemble(settings) as services:
                run = _Run(profile, services, writer, Path(scratch))
                with trio.move_on_after(
                    timeout_s or TIMEOUT_S + profile.lease_seconds + _waits_s(profile)
                ) as limit:
                    await run.play()
                await run.write_events()
        record = msgspec.to_builtins(profile)
        members = [*((name, "worker") for name in run.names), (WRITER, WRITER)]
        notes = ["The run was stopped at its time limit."] if limit.cancelled_caught else []
        return writer.publish(
            profile=record,
            profile_name=profile.name,
            created_at=created_at,
            participants=[{"name": name, "role": role, "runtime": "scripted"} for name, role in members],
            config={**rerun_config(rerun), "notes": notes + run.notes},
            evaluator_version=evaluator.VERSION,
            stages=evaluator.evaluate(record, writer.events()),
        )


def _waits_s(profile: PoolProfile) -> float:
    """More than the outages can make any one task wait."""
    asked_s = max([it.retry_after_seconds or 0 for it in profile.outages.values()], default=None)
    return (
        0
        if asked_s is None
        else (asked_s * profile.attempts + profile.backoff_seconds * 2.0**profile.attempts)
    )


class _Run:
    def __init__(self, profile: PoolProfile, services: Services, writer: BundleWriter, scratch: Path) -> None:
        assert services.engine is not None
        self.names = [f"worker-{number}" for number in range(1, profile.workers + 1)]
        self.notes: list[str] = []
        self._profile, self._services, self._writer, self._scratch = profile, services, writer, scratch
        self._seen: list[tuple[float, str, str, str, Json]] = []
        self._workers: dict[str, ProcessGroup] = {}
        self._fetching = 0
        self._outages, self._refusals = profile.outages, Counter[str]()
        self._all_busy, self._go = trio.Event(), trio.Event()
        self._source = fetch_sample if profile.facts is None else table_fetcher(profile.facts)
        self._sandbox = services.engine.shop.sandbox
        self._sandbox.fetch = self._fetch
        services.scopes.store.keeps_history = True  # The pool's log is the evidence.
        services.engine.observers.append(self._note_task)

    async def play(self) -> None:
        await self._check_source()
        operator = Caller(principal=Principal("town", "admin"))
        key = (await self._services.dispatcher.call(operator, admin.ISSUE_KEY, IssueKey("workers"))).key
        self._writer.redactor.add("key", key)
        (self._scratch / "profile.json").write_bytes(msgspec.json.encode(self._profile))
        listener = listen("127.0.0.1", 0)
        async with open_background() as server:
            await server.start(serve_app, build_app(self._services.dispatcher), listener)
            async with connect_tasks(listener.url, key) as town:
                profile, env = self._profile, {"TOWN_URL": listener.url, "TOWN_API_KEY": key}
                await town.configure(_POOL, attempts=profile.attempts, backoff_s=profile.backoff_seconds)
                await town.add(_POOL, profile.tasks)
                async with open_background() as referee, trio.open_nursery() as workers:
                    referee.start_soon(self._start_the_race, town)
                    for name in self.names:
                        workers.start_soon(self._work, name, env)
                self._go.set()
                if profile.doomed:
                    await self._repair(town)
                    await self._work(self.names[0], env)
                await self._conclude(town)

    async def write_events(self) -> None:
        fences = dict[str, str]()
        async for at, logged in Reader(self._services.scopes.store, PoolMachine, _POOL):
            for fact in logged:
                if kind := _LOGGED.get(type(fact)):
                    detail = msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(fact)))
                    task = detail.pop("task_id")
                    fences[task] = detail.setdefault("fence", fences.get(task))
                    self._seen.append((at, "coordinator", kind, task, detail))
        in_order = enumerate(sorted(self._seen, key=lambda seen: seen[0]), 1)
        self._writer.add_events(
            Event(f"ev-{number}", self._writer.run_id, *seen) for number, seen in in_order
        )

    async def _check_source(self) -> None:
        try:
            functions = (await self._sandbox.check(self._profile.source)).functions
        except AtlError as error:
            raise InputError(f"{self._profile.name}: in source, {error}") from None
        if not {"work", "report"} <= functions.keys():
            raise InputError(f"{self._profile.name}: source must define work(task) and report(tasks).")

    async def _work(self, name: str, env: dict[str, str]) -> None:
        argv = [
            sys.executable,
            "-P",
            "-m",
            "town.pool.worker",
            f"{self._scratch}/profile.json",
            _POOL,
            name,
        ]
        output = Output()
        async with open_program(argv, bare_environment() | env, output) as self._workers[name]:
            status = await self._workers[name].leader.wait()
        self._see("worker_exited", name, {"status": status})
        if status > 0:
            last_words = output.kept.decode(errors="replace").strip().rpartition("\n")[2]
            self.notes.append(f"{name} gave up: {last_words}")

    async def _start_the_race(self, town: TaskClient) -> None:
        """Fetches wait until every worker is in a task, so the work overlaps and a kill lands mid-task."""
        with trio.move_on_after(_START_PATIENCE_S):
            await self._all_busy.wait()
        if self._profile.fault == "kill_winner" and self._fetching:
            statuses = (await town.pool_status(_POOL)).tasks.items()
            task, victim = next((key, str(it.holder)) for key, it in statuses if it.state == "claimed")
            self._workers[victim].kill()
            await self._workers[victim].leader.wait()
            self._see("winner_killed", task, {"agent": victim, "signal": "SIGKILL"})
        self._go.set()

    async def _fetch(self, uri: str, fresh: bool) -> Any:
        self._fetching += 1
        if self._fetching >= min(self._profile.workers, len(self._profile.tasks)):
            self._all_busy.set()
        await self._go.wait()
        if (outage := self._outages.get(uri)) and self._refusals[uri] != outage.times:
            self._refusals[uri] += 1
            self._see(
                "fetch_refused", uri, {"status": outage.status, "retry_after_s": outage.retry_after_seconds}
            )
            raise status_error(outage.status, outage.retry_after_seconds)
        found = await self._source(uri, fresh)
        self._see("fetched", uri, {})
        return found

    async def _repair(self, town: TaskClient) -> None:
        for task, status in (await town.pool_status(_POOL, "parked")).tasks.items():
            self._see("parked_listed", task, {"error": status.error, "failures": status.failures})
        self._outages = {}
        self._see("source_repaired", _POOL, {})
        await town.retry(_POOL)

    async def _conclude(self, town: TaskClient) -> None:
        for _, _, kind, task, detail in list(self._seen):
            if kind == "winner_killed":
                await self._present_stale_fence(town, task, detail["agent"])
        for name, finding in (await town.verify(await town.pool_transcript(_POOL))).items():
            self._see("fact_checked", name, {"status": finding.status, "signer": finding.signer_pubkey})
        report = RunTask("report", WRITER, "report", [self._profile.tasks], self._profile.source)
        with suppress(Refused):  # The failure is in the events.
            await run_downstream(town, _POOL, report)

    async def _present_stale_fence(self, town: TaskClient, task: str, victim: str) -> None:
        """As the dead winner would, had it only been paused."""
        log = Reader(self._services.scopes.store, PoolMachine, _POOL)
        wins = [it async for _, logged in log for it in logged if isinstance(it, facts.Won)]
        fence = [it.fence for it in wins if (it.task_id, it.agent) == (task, victim)][-1]
        outcome = "accepted"
        try:
            await town.complete(_POOL, task, victim, fence, "late")
        except Refused as refusal:
            outcome = refusal.code
        self._see("stale_fence_presented", task, {"agent": victim, "fence": fence, "outcome": outcome})

    def _note_task(self, _identity: str, task: RunTask, answer: Answer) -> None:
        told = (
            {"error": answer.reason}
            if isinstance(answer, Refused)
            else {"value": msgspec.json.decode(answer.value), "fetches": answer.fetches}
        )
        self._see(
            "report_ran" if task.agent == WRITER else "task_ran", task.task_id, {"agent": task.agent, **told}
        )

    def _see(self, kind: str, subject: str, detail: Json) -> None:
        self._seen.append((self._services.scopes.store.now(), "town", kind, subject, detail))
