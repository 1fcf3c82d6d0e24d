"""The five-line task through the daemon, and what its guards cost."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

import trio

from actors import open_background
from bench._load import daemon_on
from bench.measure import TOWN, Figure
from protocol.access import IssueKey, Principal
from protocol.operations import admin
from protocol.operations.tasks import RUN_TASK
from protocol.refusals import Refused
from protocol.tasks import RunTask, TaskResult
from town.agents.clients import Wire
from town.agents.clients.connecting import connect_tasks
from town.agents.clients.tasks import TaskClient
from town.base.serving.hosting import listen, serve_app
from town.server.app import build_app
from town.service.assembly import assemble
from town.service.dispatcher import Caller, Dispatcher
from town.service.settings import Settings
from town.service.tasks import Tasks
from town.tasks.engine import Engine

SOURCE = (Path(__file__).parent / "atl_workloads" / "short_task.atl").read_text()
ARGS = ["Acme Corp"]
IN_FLIGHT = 256


async def rate(town: TaskClient, count: int, senders: int, at_once: int, agents: int = 4) -> float:
    """Tasks a second, from `senders` that each keep `at_once` in flight."""
    for number in range(agents):
        await town.run(f"a{number}", "main", ARGS, source=SOURCE)
    rounds = max(count // (senders * at_once), 1)

    async def send(task: RunTask) -> None:
        for _ in range(rounds):
            if at_once == 1:
                await town.client.call(RUN_TASK, task)
            else:
                results = await town.client.call_many(RUN_TASK, [task] * at_once)
                assert all(type(result) is TaskResult for result in results), results

    began = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for number in range(senders):
            nursery.start_soon(send, RunTask("main", f"a{number % agents}", args=ARGS))
    return rounds * senders * at_once / (time.perf_counter() - began)


async def metered_rate(url: str, key: str, wire: Wire, count: int, senders: int, at_once: int) -> float:
    async with connect_tasks(url, key, wire) as town:
        before = (await town.usage()).tasks
        found = await rate(town, count, senders, at_once)
        assert (await town.usage()).tasks - before >= count - senders * at_once
    return found


class Unguarded:
    """No key, bucket or quota."""

    def admit(self, _access, handler, caller, calls):
        return handler(Caller(principal=Principal("nobody"), reply_early=caller.reply_early), calls)

    def connected(self, _caller):
        return Dispatcher({}, "").connected(Caller())


class Unmetered(Engine):
    """It writes only when an agent has changed. With no write to show a stale copy, it must read first."""

    def _can_skip_reading(self, job, seat):
        return bool(seat.saving)

    async def _save(self, identity, save):
        return await super()._save(identity, save) if save.changes else True


async def guard_cost(store: str, count: int, repeats: int) -> float:
    """The share of throughput that is lost. Both daemons and the client share this process, in turns."""
    async with (
        assemble(Settings(store=store, admin_token="unused")) as services,
        open_background() as nursery,
    ):
        operator = Caller(principal=Principal("bench", "admin"))
        key = (await services.dispatcher.call(operator, admin.ISSUE_KEY, IssueKey("bench"))).key
        bare = Dispatcher(Tasks(Unmetered(services.engine.shop, nursery)).handlers(), "", Unguarded())
        urls = []
        for dispatcher in (services.dispatcher, bare):
            await nursery.start(serve_app, build_app(dispatcher), listener := listen("127.0.0.1", 0))
            urls.append(listener.url)
        async with connect_tasks(urls[0], key) as guarded, connect_tasks(urls[1], key) as plain:
            ratios = [
                await rate(guarded, count, 4, 64) / await rate(plain, count, 4, 64) for _ in range(repeats)
            ]
    return 100 * (1 - sorted(ratios)[repeats // 2])


async def hang(_uri: str, _fresh: bool) -> None:
    await trio.sleep_forever()


async def lateness_s(store: str, repeats: int) -> dict[str, float]:
    """The longest that a task outlasted its deadline, by what it was waiting for."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {"TOWN_MODEL_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with patch.dict(os.environ, variables):
            async with assemble(Settings(store=store, admin_token="unused", model="silent")) as services:
                services.engine.shop.sandbox.fetch = hang
                return {
                    what: max([await late_by_s(services.dispatcher, source) for _ in range(repeats)])
                    for what, source in (("fetcher", "fn f():\n  D load('a')"), ("model", None))
                }


async def late_by_s(dispatcher: Dispatcher, source: str | None) -> float:
    task = RunTask("f", "fetches" if source else "authors", source=source, timeout_s=0.3)
    began = time.perf_counter()
    (reply,) = await dispatcher.dispatch(Caller(principal=Principal("bench")), [RUN_TASK.call(task)])
    late_s = time.perf_counter() - began - task.timeout_s
    assert Refused.from_error(reply.error).fields["class"] == "limit", reply.error
    return late_s


def run(quick: bool) -> Iterable[Figure]:
    count, work = 10_000 if quick else 100_000, "the five-line task through the daemon, metered"
    with tempfile.TemporaryDirectory() as folder:
        with daemon_on(store := f"{folder}/town.db") as daemon:
            keygen = [TOWN, "atp", "keygen", "--owner", "bench", "--store", store]
            key = subprocess.run(keygen, check=True, capture_output=True, text=True).stdout.strip()
            batched = trio.run(metered_rate, daemon.url, key, "ws", count, 4, IN_FLIGHT // 4)
            single = trio.run(metered_rate, daemon.url, key, "ws", count, IN_FLIGHT, 1)
            rest = trio.run(metered_rate, daemon.url, key, "http", count // 25, 16, 1)
        cost = trio.run(guard_cost, f"{folder}/cost.db", count // 4, 5 if quick else 15)
        lateness = trio.run(lateness_s, f"{folder}/late.db", 3 if quick else 10)
    for what, late_s in lateness.items():
        name = f"a task with a hung {what} ends after its deadline, at worst"
        yield Figure(name, "ms", 1000 * late_s, target="at most 100", met=late_s <= 0.1)
    for how, found in (("sent 64 at a time", batched), ("one caller each", single)):
        name = f"{work}, WebSocket, {IN_FLIGHT} in flight, {how}"
        yield Figure(name, "tasks/s", found, target="10,000", met=found >= 10_000, note="4 agents of one key")
    yield Figure(f"{work}, REST, 16 in flight", "tasks/s", rest)
    yield Figure(
        "auth, limits and metering, on that WebSocket load",
        "%",
        cost,
        target="at most 10",
        met=cost <= 10,
        note="against a daemon that reads each agent's stamp where this one writes its ledger",
    )
