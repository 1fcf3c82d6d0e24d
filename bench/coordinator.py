"""Durable send, claim and ack through a real daemon, beside Redis Streams with `appendfsync always`."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import redis
import trio

from bench._load import BODY, Cycles, daemon_on, drive_cycles
from bench.measure import Figure
from tests.stores.servers import start_server

_CYCLES = {1: 3_000, 64: 60_000, 256: 150_000}
_streams = count()


def _redis_lane(url: str, cycle_count: int, window: int) -> list[float]:
    """Redis at its best: sends are pipelined, and one read and one XACK serve the whole window."""
    stream = f"orders-{next(_streams)}"
    producer, consumer = (redis.Redis.from_url(url, protocol=2) for _ in range(2))
    consumer.xgroup_create(stream, "workers", mkstream=True)
    latencies: list[float] = []
    for first in range(0, cycle_count, window):
        started = time.perf_counter()
        sends = producer.pipeline(transaction=False)
        for number in range(first, min(first + window, cycle_count)):
            sends.xadd(stream, {"id": f"m-{number}", "kind": "order", "body": json.dumps(BODY)})
        sends.execute()
        ((_, entries),) = consumer.xreadgroup("workers", "consumer", {stream: ">"}, count=window)
        bodies = [json.loads(fields[b"body"]) for _, fields in entries]
        consumer.xack(stream, "workers", *(entry_id for entry_id, _ in entries))
        latencies += [time.perf_counter() - started] * len(bodies)
    producer.delete(stream)
    return latencies


def redis_cycles(url: str, cycle_count: int, in_flight: int, lanes: int) -> Cycles:
    started = time.perf_counter()
    with ThreadPoolExecutor(lanes) as threads:
        done = [
            threads.submit(_redis_lane, url, cycle_count // lanes, in_flight // lanes) for _ in range(lanes)
        ]
        latencies = [latency for lane in done for latency in lane.result()]
    return Cycles(time.perf_counter() - started, latencies)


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
        for in_flight, cycle_count in _CYCLES.items():
            ours, theirs = [], []
            for _ in range(repeats):
                ours.append(_best(town_cycles, daemon.url, cycle_count // scale, in_flight))
                theirs.append(_best(redis_cycles, server.base_url, cycle_count // scale, in_flight))
            town, peer = _typical(ours), _typical(theirs)
            judged = in_flight == max(_CYCLES)
            yield Figure(
                f"durable send, claim, ack over WebSocket, {in_flight} in flight",
                "cycles/s",
                town.rate,
                {"Redis Streams": peer.rate},
                "at least Redis Streams (goal: 2x)" if judged else "",
                town.rate >= peer.rate if judged else None,
                f"Town {_latency(town)}; Redis {_latency(peer)}",
            )
        over_http = _typical(
            [trio.run(drive_cycles, daemon.url, 500 // scale, 1, "http") for _ in range(repeats)]
        )
        yield Figure(
            "durable send, claim, ack over HTTP, 1 in flight",
            "cycles/s",
            over_http.rate,
            note=_latency(over_http),
        )
