"""Durable send, claim and ack through a real daemon, beside Redis Streams with `appendfsync always`."""

import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial

import trio

from bench._load import BODY, Cycles, call_once, create_run, daemon_on, drive_cycles, seated
from bench._redis_streams import redis_cycles
from bench.measure import Figure, resident_bytes
from protocol import mailbox as m
from protocol.operations import Nothing, runs
from tests.stores.servers import start_server

_CYCLES = {1: 1_500, 64: 40_000, 256: 150_000}
_TARGETS = {1: 1.0, 64: 1.5, 256: 2.0}
_LONG_RUN, _LONG_RUN_WINDOW = 10_000_000, 4_000


def town_cycles(url: str, cycle_count: int, in_flight: int, lanes: int) -> Cycles:
    done: list[Cycles] = []

    async def lane() -> None:
        done.append(await drive_cycles(url, cycle_count // lanes, in_flight // lanes))

    async def all_lanes() -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(lanes):
                nursery.start_soon(lane)

    trio.run(all_lanes)
    return Cycles(max(it.seconds for it in done), [latency for it in done for latency in it.latencies_s])


def _best(
    drive: Callable[[str, int, int, int], Cycles], url: str, cycle_count: int, in_flight: int
) -> Cycles:
    """Each side may split the window over two queues, so that its client and its server work at once."""
    tries = [drive(url, cycle_count, in_flight, lanes) for lanes in {1, min(2, in_flight)}]
    return max(tries, key=lambda cycles: cycles.rate)


def _typical(rounds: list[Cycles]) -> Cycles:
    rate = statistics.median_low(cycles.rate for cycles in rounds)
    return next(cycles for cycles in rounds if cycles.rate == rate)


def _latency(cycles: Cycles) -> str:
    return f"p50 {cycles.percentile_ms(50):.2f} ms, p99 {cycles.percentile_ms(99):.2f} ms"


async def _pass_messages(url: str, count: int) -> m.RunCreated:
    run = await create_run(url, ["worker"])
    async with seated(url, run, "worker") as client:
        for first in range(0, count, _LONG_RUN_WINDOW):
            sends = [m.Send(f"m-{first + it}", "worker", "order", BODY) for it in range(_LONG_RUN_WINDOW)]
            await call_once(client, runs.SEND_MANY, sends)
            claims = await client.receive(_LONG_RUN_WINDOW)
            await call_once(
                client, runs.ACK_MANY, [m.Ack(it.message_id, it.fence, "processed") for it in claims]
            )
    return run


async def _first_claim_s(url: str, run: m.RunCreated) -> float:
    started = time.perf_counter()
    async with seated(url, run, "worker") as client:
        await client.call(runs.CLAIM, Nothing())
        seconds = time.perf_counter() - started
        assert (await client.call(runs.SEND, m.Send("m-0", "worker", "order", BODY))).replay
    return seconds


def long_run(count: int) -> Iterable[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        with daemon_on(f"{folder}/town.db") as daemon:
            before = resident_bytes(daemon.pid)
            run = trio.run(_pass_messages, daemon.url, count)
            grown = resident_bytes(daemon.pid) - before
            os.kill(daemon.pid, signal.SIGKILL)
        yield Figure(f"the daemon's growth over a run of {count:,} messages", "MB", grown / 1e6)
        with daemon_on(f"{folder}/town.db") as daemon:
            yield Figure(
                "that run's first claim after kill -9", "s", trio.run(_first_claim_s, daemon.url, run)
            )


def run(quick: bool) -> Iterable[Figure]:
    scale, repeats = (10, 1) if quick else (1, 3)
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server("redis") as server,
        daemon_on(f"{folder}/town.db") as daemon,
    ):
        sides = {
            "Town": (town_cycles, daemon.url),
            "Redis Streams by redis-py": (partial(redis_cycles, False), server.base_url),
            "with hiredis": (partial(redis_cycles, True), server.base_url),
        }
        for in_flight, cycle_count in _CYCLES.items():
            rounds = [
                {name: _best(*side, cycle_count // scale, in_flight) for name, side in sides.items()}
                for _ in range(repeats)
            ]
            town, plain, fastest = (_typical([taken[name] for taken in rounds]) for name in sides)
            yield Figure(
                f"durable send, claim, ack over WebSocket, {in_flight} in flight",
                "cycles/s",
                town.rate,
                dict(zip(list(sides)[1:], (plain.rate, fastest.rate), strict=True)),
                f"{_TARGETS[in_flight]:g}x the faster of the two",
                town.rate >= _TARGETS[in_flight] * max(plain.rate, fastest.rate),
                f"Town {_latency(town)}; with hiredis {_latency(fastest)}",
            )
    yield from long_run(_LONG_RUN // scale**2)
