"""Ten minutes of 1,000 connections coming and going: do memory, descriptors and latency stay flat?"""

import os
import random
import resource
import secrets
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import trio

from bench._load import BODY, Daemon, create_run, daemon_on, finish_run, seated
from bench.measure import Figure, resident_bytes
from protocol import mailbox as m
from protocol.operations import runs

_SEATS_A_RUN = 50
_CYCLES_A_VISIT = 4
_VISITS_A_RUN = 2
_GROWTH_MAX = {"memory": 1.1, "descriptors": 1.1, "median cycle": 1.5}


@dataclass
class _Samples:
    """Each list is in order of time."""

    megabytes: list[float] = field(default_factory=list)
    descriptors: list[float] = field(default_factory=list)
    latencies_ms: list[float] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)


async def _sit(url: str, run: m.RunCreated, name: str, think_s: float, samples: _Samples) -> None:
    """Connect, pass oneself a few messages, and leave, a few times over."""
    chance = random.Random(f"{run.run_id}/{name}")
    for _ in range(_VISITS_A_RUN):
        await trio.sleep(chance.uniform(0, think_s / 4))
        async with seated(url, run, name) as client:
            samples.totals.update(["connections", "open"])
            for _ in range(_CYCLES_A_VISIT):
                await trio.sleep(think_s * chance.uniform(0.8, 1.2))
                started = time.perf_counter()
                await client.call(runs.SEND, m.Send(secrets.token_hex(8), name, "order", BODY))
                (claim,) = await client.receive()
                await client.call(runs.ACK, m.Ack(claim.message_id, claim.fence, "processed"))
                samples.latencies_ms.append(1000 * (time.perf_counter() - started))
        samples.totals["open"] -= 1


async def _host_runs(url: str, delay_s: float, think_s: float, samples: _Samples) -> None:
    """Runs come and go too. One that never ended would rightly keep twelve bytes for every message."""
    names = [f"agent-{number}" for number in range(_SEATS_A_RUN)]
    await trio.sleep(delay_s)
    while True:
        run = await create_run(url, names)
        async with trio.open_nursery() as nursery:
            for name in names:
                nursery.start_soon(_sit, url, run, name, think_s, samples)
        await finish_run(url, run.run_id)
        samples.totals["runs"] += 1


async def _soak(daemon: Daemon, seats: int, seconds: int, think_s: float) -> _Samples:
    samples, hosts = _Samples(), seats // _SEATS_A_RUN
    async with trio.open_nursery() as nursery:
        for host in range(hosts):
            delay_s = host / hosts * _CYCLES_A_VISIT * think_s
            nursery.start_soon(_host_runs, daemon.url, delay_s, think_s, samples)
        for _ in range(seconds):
            await trio.sleep(1)
            samples.megabytes.append(resident_bytes(daemon.pid) / 1e6)
            descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            samples.descriptors.append(descriptors / max(1, samples.totals["open"]))
        nursery.cancel_scope.cancel()
    return samples


def run(quick: bool) -> Iterable[Figure]:
    # A tenth of the seats are between visits at any time.
    seats, seconds, think_s = (100, 10, 0.6) if quick else (1_150, 600, 12.0)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with tempfile.TemporaryDirectory() as folder, daemon_on(f"{folder}/town.db") as daemon:
        samples = trio.run(_soak, daemon, seats, seconds, think_s)
    totals = samples.totals
    note = (
        f"{totals['connections']:,} connections, {totals['runs']} runs, {len(samples.latencies_ms):,} cycles"
    )
    series = [(samples.megabytes, "MB"), (samples.descriptors, "a connection"), (samples.latencies_ms, "ms")]
    for (what, growth_max), (values, unit) in zip(_GROWTH_MAX.items(), series, strict=True):
        # The first fifth is the warm-up.
        fifth = len(values) // 5
        early, late = statistics.median(values[fifth : 2 * fifth]), statistics.median(values[-fifth:])
        yield Figure(
            f"{seconds} s soak, {seats:,} clients coming and going: {what} in the last fifth",
            unit,
            late,
            {"in the second fifth": early},
            f"at most {growth_max:g}x that",
            late <= growth_max * early,
            note,
        )
