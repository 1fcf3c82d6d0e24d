"""Durable send, claim and ack through a real daemon, beside Redis Streams with `appendfsync always`."""

import statistics
import tempfile
from collections.abc import Callable, Iterable
from functools import partial

import trio

from bench._load import Cycles, daemon_on, drive_cycles
from bench._redis_streams import redis_cycles
from bench.measure import Figure
from tests.stores.servers import start_server

_CYCLES = {1: 1_500, 64: 40_000, 256: 150_000}
_HTTP_CYCLES = {1: 400, 64: 1_280}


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
            judged = in_flight == max(_CYCLES)
            yield Figure(
                f"durable send, claim, ack over WebSocket, {in_flight} in flight",
                "cycles/s",
                town.rate,
                dict(zip(list(sides)[1:], (plain.rate, fastest.rate), strict=True)),
                "at least the faster of the two (goal: 2x)" if judged else "",
                town.rate >= max(plain.rate, fastest.rate) if judged else None,
                f"Town {_latency(town)}; with hiredis {_latency(fastest)}",
            )
        for in_flight, cycle_count in _HTTP_CYCLES.items():
            drive = partial(drive_cycles, daemon.url, cycle_count // scale, in_flight, "http")
            town = _typical([trio.run(drive) for _ in range(repeats)])
            work = f"durable send, claim, ack over HTTP, {in_flight} in flight"
            yield Figure(work, "cycles/s", town.rate, note=_latency(town))
