"""One Python client, from plain code, asyncio and Trio, against a daemon in its own process."""

import asyncio
import inspect
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
import trio
from msgspec import Raw

from protocol.pools import Worked
from tests.daemon.rig import ADMIN, daemon_in, request
from tests.stores.servers import reserved_port
from tests.support import TOWN, wait_for
from tests.tasks.nodes import ADD, LOAD, SPIN, refused
from town import (
    BlockingTaskClient,
    Reject,
    RunTask,
    TaskClient,
    TaskFunction,
    TryLater,
    connect_tasks,
    run_pipeline,
)
from town.agents.clients import Unreachable

JOB = [RunTask("add", task_id=f"{n}", args=[n, 1], source=ADD) for n in range(3)]
VALUES = {"0": 1, "1": 2, "2": 3}


def key_for(daemon):
    return request(daemon.url, "POST", "/v1/admin/keys", {"owner": "me"}, ADMIN)[1]["key"]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("home")) as daemon:
        yield daemon.url, key_for(daemon)


def test_the_blocking_client_has_every_method():
    methods = {name for name, _ in inspect.getmembers(TaskClient) if not name.startswith("_")}
    assert methods - set(dir(BlockingTaskClient)) == {"beside"}


@pytest.mark.parametrize("wire", ["ws", "http"])
def test_plain_code_runs_a_job_from_many_threads(address, wire):
    threads_before = threading.active_count()
    with connect_tasks(*address, wire) as town, ThreadPoolExecutor(3) as threads:
        assert [it.values for it in threads.map(lambda _: run_pipeline(town, JOB), range(3))] == [VALUES] * 3
        with refused("task_failed"):
            town.run("a", "add", [1, "x"], source=ADD)
    with pytest.raises(Unreachable, match="closed"):
        town.usage()
    assert threading.active_count() <= threads_before + 1


def test_a_plain_function_works_through_a_queue_in_its_own_thread(address, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2-the-key")
    attempted_at = []

    def handle(task):
        assert threading.current_thread() is threading.main_thread()
        match task.task_id:
            case "slow":
                time.sleep(1.2)
            case "busy":
                attempted_at.append(time.monotonic())
                if task.attempt == 1:
                    raise TryLater("busy", retry_after_s=0.3)
            case "bad":
                raise Reject("no such record")
            case "leaky":
                raise OSError("cannot reach https://shop.test/?key=hunter2-the-key")
            case "huge":
                return "x" * (2 << 20)
            case "unsendable":
                return object()
        return task.args

    with connect_tasks(*address) as town:
        town.configure("own", attempts=2, backoff_s=0)
        town.add("own", ["slow", "busy", "bad", "leaky", "huge", "unsendable"])
        assert town.work("own", "me", handle, lease_s=0.9) == Worked(2, 7, True)
        statuses = town.pool_status("own").tasks
        assert [it.parked for it in town.watch("own")] == [4]
    assert (statuses["slow"].result, statuses["slow"].claims) == (["slow"], 1)
    assert attempted_at[1] - attempted_at[0] >= 0.3
    assert (statuses["bad"].error, statuses["bad"].failures) == ("Reject: no such record", 1)
    assert "shop.test" in statuses["leaky"].error
    assert "hunter2" not in statuses["leaky"].error


def test_a_wait_may_be_a_headers_text(address):
    waits = {
        "seconds": "600",
        "date": formatdate(time.time() + 600, usegmt=True),
        "odd": "soon",
        "nan": "nan",
    }

    def handle(task):
        if task.task_id == "last":
            raise KeyboardInterrupt
        error = OSError("429")
        error.retry_after_s = waits[task.task_id]
        raise error

    with connect_tasks(*address) as town:
        town.configure("waits", backoff_s=100)
        town.add("waits", [*waits, "last"])
        with pytest.raises(KeyboardInterrupt):
            town.work("waits", "me", handle)
        waiting = town.pool_status("waits", "waiting").tasks
    assert [round(it.retry_at - time.time(), -2) for it in waiting.values()] == [600, 600, 100, 100]
    assert [round(TryLater("429", it).retry_after_s or 0, -2) for it in waits.values()] == [600, 600, 0, 0]


def test_a_result_that_json_cannot_hold_is_not_kept_as_null(address):
    results = {"nan": float("nan"), "deep": {1: ({float("-inf")},)}, "null": [None, Raw(b"1"), {2: 0.5}]}
    with connect_tasks(*address) as town:
        town.configure("nan", attempts=1)
        town.add("nan", list(results))
        town.work("nan", "me", lambda task: results[task.task_id])
        statuses = town.pool_status("nan").tasks
        with pytest.raises(ValueError, match="JSON"):
            town.complete("nan", "by hand", "me", result=results["nan"])
    assert [it.state for it in statuses.values()] == ["parked", "parked", "done"]
    assert statuses["null"].result == [None, 1, {"2": 0.5}]


def test_a_blocking_client_refuses_an_async_handler_before_it_fails_any_task(address):
    async def handle(_task):
        await asyncio.sleep(0.01)

    with connect_tasks(*address) as town:
        town.add("mistaken", ["t"])
        with pytest.raises(TypeError, match="async with"):
            town.work("mistaken", "me", handle)
        assert town.pool_status("mistaken").tasks["t"].claims == 0


def test_ctrl_c_gives_the_task_back(address):
    def interrupted(_task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect_tasks(*address) as town:  # noqa: PT012
        town.add("stopped", ["t"])
        town.work("stopped", "me", interrupted)
    with connect_tasks(*address) as town:
        status = town.pool_status("stopped").tasks["t"]
    assert (status.state, status.failures) == ("open", 0)


@pytest.mark.parametrize(("library", "run"), [(asyncio, lambda main: asyncio.run(main())), (trio, trio.run)])
def test_async_code_runs_a_job_and_its_own_function(address, library, run):
    async def double(task):
        await library.sleep(0)
        return 2 * task.args[0]

    async def main():
        async with connect_tasks(*address) as town:
            assert (await run_pipeline(town, JOB)).values == VALUES
            await town.add(pool := library.__name__, {"t": [21]})
            await town.work(pool, "me", double)
            assert [it.done async for it in town.watch(pool)] == [1]
            assert (await town.pool_status(pool)).tasks["t"].result == 42
        with refused("unauthorized"):
            async with connect_tasks(address[0], "atp_wrong"):
                pass

    run(main)


def test_asyncio_can_cancel_a_call_and_go_on(address):
    async def main():
        async with connect_tasks(*address) as town:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(town.run("spinner", "spin", source=SPIN, timeout_s=0.5), 0.05)
            answers = await asyncio.gather(*(town.run(f"a{n}", "add", [n, n], source=ADD) for n in range(5)))
            assert [it.value for it in answers] == [0, 2, 4, 6, 8]

    asyncio.run(main())


def test_a_job_rides_out_a_killed_daemon_and_a_missing_one_is_one_error(tmp_path):
    (plugin := tmp_path / "slow.py").write_text(
        "import time\ndef fetch(uri):\n    time.sleep(0.02)\n    return int(uri)"
    )
    job = [
        RunTask("get", task_id=f"{n}", args=[f"{n}"], source="fn get(uri):\n  D load(uri)") for n in range(40)
    ]
    with reserved_port() as port, ThreadPoolExecutor() as threads:
        options = "--port", port, "--fetch-plugin", f"{plugin}:fetch"
        with pytest.raises(Unreachable), connect_tasks(f"http://127.0.0.1:{port}", "atp_key"):
            pass
        with daemon_in(tmp_path, *options) as first, connect_tasks(first.url, key_for(first)) as town:
            running = threads.submit(run_pipeline, town, job, pool_id="p", workers=1, lease_s=2)
            assert not next(it for it in town.watch("p") if it.done).finished
            first.kill()
            first.wait()
            with daemon_in(tmp_path, *options):
                assert running.result(60).values == {f"{n}": n for n in range(40)}


def stuck_plugin(folder):
    """Its first fetch hangs."""
    (plugin := folder / "stuck.py").write_text(
        "import pathlib, time\ndef fetch(uri):\n"
        f"    if not (seen := pathlib.Path({str(folder / 'seen')!r})).exists():\n"
        "        seen.touch()\n        time.sleep(60)\n    return {'n': 7}"
    )
    return "--fetch-plugin", f"{plugin}:fetch"


def test_a_worker_over_http_rides_out_a_restart_in_its_first_call(tmp_path):
    def work():
        with connect_tasks(f"http://127.0.0.1:{port}", key, "http") as town:
            return town.work("p", "w", lease_s=0.5)

    with reserved_port() as port, ThreadPoolExecutor() as threads:
        options, key = ("--port", port, *stuck_plugin(tmp_path)), "atp_key"
        with pytest.raises(Unreachable):
            threads.submit(work).result(10)
        with daemon_in(tmp_path, *options) as first, connect_tasks(first.url, key := key_for(first)) as town:
            town.add("p", ["t"], TaskFunction("get", LOAD))
            working = threads.submit(work)
            wait_for((tmp_path / "seen").exists)
            first.kill()
            first.wait()
        with daemon_in(tmp_path, *options):
            assert working.result(60) == Worked(1, 0, True)


WITH_A_HANDLER = """
import pathlib, signal, time, town
signal.signal(signal.SIGTERM, signal.default_int_handler)
with town.connect_tasks() as it:
    it.work("p", "w", lambda task: (pathlib.Path("seen").touch(), time.sleep(60)))
"""


@pytest.mark.parametrize("worker", ["command", "command with no daemon", "handler"])
def test_sigterm_gives_the_task_back(tmp_path, worker):
    plugin, command = stuck_plugin(tmp_path), [*TOWN, "atp", "work", "--pool", "p", "--agent", "w"]
    argv = {
        "command": command,
        "command with no daemon": [*command, *plugin],
        "handler": [sys.executable, "-c", WITH_A_HANDLER],
    }[worker]
    with daemon_in(tmp_path, *plugin) as daemon, connect_tasks(daemon.url, key := key_for(daemon)) as town:
        town.add("p", ["t"], TaskFunction("get", LOAD))
        url = "" if "no daemon" in worker else daemon.url
        env = os.environ | {"TOWN_HOME": str(tmp_path), "TOWN_URL": url, "TOWN_API_KEY": key}
        with subprocess.Popen(argv, cwd=tmp_path, env=env) as process:
            try:
                wait_for((tmp_path / "seen").exists)
            finally:
                process.terminate()
        wait_for(lambda: town.progress("p").open, 10)
        assert town.pool_status("p").tasks["t"].failures == 0
