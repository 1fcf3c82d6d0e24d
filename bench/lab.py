"""The Lab beside simloop and SimPy, and at a hundred times its usual size.

The peers run in `TOWN_BENCH_PYTHON` (default: this interpreter); simloop needs Python 3.12 or newer.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from bench.measure import TOWN, Figure, command_seconds, seconds, side_by_side
from town.base.documents import load_document
from town.base.places import bundled
from town.lab import load, play
from town.lab.runs import Request
from town.lab.runs import run as run_scenario

HERE = Path(__file__).parent
PEER_PYTHON = os.environ.get("TOWN_BENCH_PYTHON", sys.executable)
RING_SIZE = 1000


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    result: dict


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        yield _ring(out, hops=10 if quick else 200, repeats=1 if quick else 5)
        taken = command_seconds([TOWN, "run", "marketplace", "--out", folder], 1 if quick else 7)
        yield Figure("Lab: a bundled scenario, whole command", "s", taken, target="0.6 s", met=taken <= 0.6)
        yield from _markets(out, large=3000 if quick else 100_000)
    trials = 50 if quick else 1000
    rate = trials / seconds(partial(trio.run, _trials, trials))
    yield Figure(
        "Lab: marketplace runs with no bundle, one core", "runs/s", rate, target="500", met=rate >= 500
    )


def _ring(out: Path, hops: int, repeats: int) -> Figure:
    agents = [
        {"name": "node", "role": "relay", "count": RING_SIZE, "config": {"size": RING_SIZE, "hops": hops}}
    ]
    (path := out / "ring.json").write_text(json.dumps({"name": "ring", "agents": agents}))

    def town() -> float:
        started = time.perf_counter()
        bundle = run_scenario(Request(str(path), plugins=[HERE / "_lab_ring.py"]), out)
        assert bundle.run.config["deliveries"] == RING_SIZE * hops
        return RING_SIZE * hops / (time.perf_counter() - started)

    def peer(name: str) -> float:
        argv = [PEER_PYTHON, "-P", HERE / "_lab_peers.py", name, str(RING_SIZE), str(hops)]
        return float(subprocess.run(argv, check=True, capture_output=True).stdout)

    names = ("simloop", "simpy")
    found = [
        name
        for name in names
        if not subprocess.run([PEER_PYTHON, "-c", f"import {name}"], capture_output=True).returncode
    ]
    rates = side_by_side(repeats, {"town": town} | {name: partial(peer, name) for name in found})
    ours, absent = rates.pop("town"), ", ".join(name for name in names if name not in found)
    return Figure(
        "Lab: ring of 1,000 agents; signed, judged, bundle written",
        "msg/s",
        ours,
        rates,
        "2.5x simloop's rate, and SimPy's",
        None if absent else ours >= max(2.5 * rates["simloop"], rates["simpy"]),
        "Peers pass bare messages." + (f" Not installed: {absent}." if absent else ""),
    )


def _markets(out: Path, large: int) -> Iterator[Figure]:
    small = sorted((_market(out, 1000) for _ in range(3)), key=lambda measured: measured.seconds)[1]
    note = f"{small.result['messages']:,} messages"
    yield Figure(
        "Lab: marketplace of 1,000 agents, whole command",
        "s",
        small.seconds,
        {},
        "2 s",
        small.seconds <= 2,
        note,
    )
    big, work = _market(out, large), f"Lab: marketplace of {large:,} agents"
    note = f"{big.result['messages']:,} messages"
    yield Figure(f"{work}, whole command", "s", big.seconds, {}, "20 s", big.seconds <= 20, note)
    gigabytes = big.peak_bytes / 1e9
    yield Figure(f"{work}, peak memory", "GB", gigabytes, {}, "under 2 GB", gigabytes < 2)
    # The command's start is left out: it would flatter the large run.
    start_s = _market(out, 2).cpu_seconds
    ratio = ((big.cpu_seconds - start_s) / big.result["messages"]) / (
        (small.cpu_seconds - start_s) / small.result["messages"]
    )
    yield Figure(
        f"{work}, cost per message against 1,000",
        "x",
        ratio,
        {},
        "1.3x",
        ratio <= 1.3,
        "CPU time, with start-up left out.",
    )
    verified = _measure("verify", big.result["bundle"])
    note = f"peak memory {verified.peak_bytes / 1e9:.2f} GB"
    met = verified.seconds <= big.seconds
    yield Figure(
        f"{work}, verify",
        "s",
        verified.seconds,
        {"the run": big.seconds},
        "no slower than the run",
        met,
        note,
    )


def _market(out: Path, population: int) -> Measured:
    """The bundled marketplace, with half the town selling and half buying."""
    scenario = load_document(bundled("scenarios")["marketplace"]).value
    *_, seller, buyer = scenario["agents"]
    scenario["agents"] = [
        entry | {"name": entry["role"], "count": population // 2} for entry in (seller, buyer)
    ]
    (path := out / "market.json").write_text(json.dumps(scenario))
    return _measure("run", str(path), "--out", str(out))


def _measure(*words: str) -> Measured:
    started = time.perf_counter()
    with subprocess.Popen([TOWN, *words, "--json"], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(
        time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_bytes, json.loads(printed)
    )


async def _trials(count: int) -> None:
    setup = load("marketplace")
    for seed in range(count):
        assert (await play(setup.but(seed=seed))).verdict == "passed"
