"""A nightly job beside RQ and Dramatiq: read records from an API, with one missing and 4% refused at first.

Each has four workers, and syncs every write to disk before it answers. A job is timed from its first task
being queued until all of its results are read, with the workers already running.
"""

import os
import secrets
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench._records_api import MISSING, TOKEN
from bench.measure import TOWN, Figure
from tests.stores.servers import start_server
from town import BlockingTaskClient, RunTask, connect_tasks, run_pipeline

WORKERS, AT_ONCE = 4, 8
"""The second is Dramatiq's default number of threads. RQ has no such thing."""
SOURCE = "fn dollars(uri):\n  X record = load(uri)\n  D round(record.cents / 100)"

Job = Callable[[str, list[str]], list[object]]


@dataclass(frozen=True)
class Contender:
    job: Job
    leaders: list[int]
    """Its processes are these and their descendants."""


@contextmanager
def running(*argv: object, **env: str) -> Iterator[subprocess.Popen[str]]:
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "text": True,
        "start_new_session": True,
    }
    with subprocess.Popen(list(map(str, argv)), env=os.environ | env, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def cpu_s(pid: int) -> float:
    """Of a process and those below it that are alive."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    children = [
        child for it in Path(f"/proc/{pid}/task").glob("*/children") for child in it.read_text().split()
    ]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_s, map(int, children)))


def on_town(town: BlockingTaskClient, night: str, uris: list[str]) -> list[object]:
    tasks = [RunTask("dollars", task_id=uri, args=[uri], source=SOURCE) for uri in uris]
    return list(run_pipeline(town, tasks, pool_id=night, workers=WORKERS, at_once=AT_ONCE).values.values())


def start_town(stack: ExitStack, api: str) -> Contender:
    store = f"{stack.enter_context(tempfile.TemporaryDirectory())}/town.db"
    keygen = [TOWN, "atp", "keygen", "--owner", "bench", "--store", store]
    key = subprocess.run(keygen, check=True, capture_output=True, text=True).stdout
    argv = [TOWN, "serve", "--port", 0, "--store", store, "--fetch-origin", f"{api},bearer=API_TOKEN"]
    daemon = stack.enter_context(running(*argv, API_TOKEN=TOKEN))
    town = stack.enter_context(connect_tasks(daemon.stdout.readline().split()[-1], key))
    return Contender(partial(on_town, town), [daemon.pid])


def start_peers(stack: ExitStack) -> dict[str, Contender]:
    redis = stack.enter_context(start_server("redis"))
    os.environ["BENCH_REDIS"] = redis.base_url
    from bench import _queue_peers as peers

    def start(*argv: object) -> int:
        return stack.enter_context(running(sys.executable, "-m", *argv)).pid

    rq = ["rq.cli", "worker", "-q", "--url", redis.base_url, "-w", "rq.SimpleWorker", "--with-scheduler"]
    dramatiq = start("dramatiq", peers.__name__, "--processes", WORKERS, "--threads", AT_ONCE)
    return {
        "Dramatiq": Contender(peers.run_on_dramatiq, [redis.process.pid, dramatiq]),
        "RQ": Contender(peers.run_on_rq, [redis.process.pid, *(start(*rq) for _ in range(WORKERS))]),
    }


def measure(contender: Contender, api: str, count: int) -> tuple[float, float]:
    """Tasks a second, and milliseconds of CPU a task. The results are checked, and so are the fetches."""

    def spent_s() -> float:
        return time.process_time() + sum(map(cpu_s, contender.leaders))

    night = secrets.token_hex(4)
    uris = [f"{api}/{night}/{number}" for number in range(1, count + 1)]
    before_s, began = spent_s(), time.perf_counter()
    results = contender.job(night, uris)
    took_s, used_s = time.perf_counter() - began, spent_s() - before_s
    assert sorted(results) == [number for number in range(1, count + 1) if number != MISSING]
    with urllib.request.urlopen(f"{api}/{night}/served") as served:
        assert int(served.read()) == count - 1
    return count / took_s, 1000 * used_s / count


def run(quick: bool) -> Iterable[Figure]:
    count, repeats = (1000, 1) if quick else (10_000, 3)
    with ExitStack() as stack:
        api = (
            stack.enter_context(running(sys.executable, "-m", "bench._records_api")).stdout.readline().strip()
        )
        contenders = {"Town": start_town(stack, api), **start_peers(stack)}
        for contender in contenders.values():
            measure(contender, api, 100)
        rounds = [{name: measure(it, api, count) for name, it in contenders.items()} for _ in range(repeats)]
        _, large_ms = measure(contenders["Town"], api, 10 * count)
    rates, costs = (
        {name: statistics.median(it[name][part] for it in rounds) for name in contenders} for part in (0, 1)
    )
    rate, cost_ms, work = rates.pop("Town"), costs.pop("Town"), f"a nightly job of {count:,} records"
    yield Figure(
        work,
        "tasks/s",
        rate,
        rates,
        "2x the faster",
        rate >= 2 * max(rates.values()),
        "Town also signs each record",
    )
    yield Figure(f"{work}, CPU of every process but the API's", "ms a task", cost_ms, costs)
    growth = large_ms / cost_ms
    yield Figure(
        f"CPU for each task at {10 * count:,} records, against {count:,}",
        "x",
        growth,
        target="flat: at most 1.25",
        met=growth <= 1.25,
    )
