"""The coordinator's peer: Redis Streams through redis-py, in a process of its own."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from uuid import uuid4

from msgspec import json

from bench._load import BODY, Cycles


def _lane(url: str, cycle_count: int, window: int) -> list[float]:
    """Redis at its best: sends are pipelined, and one read and one XACK serve the whole window."""
    import redis

    stream = uuid4().hex
    producer, consumer = (redis.Redis.from_url(url, protocol=2) for _ in range(2))
    consumer.xgroup_create(stream, "workers", mkstream=True)
    latencies: list[float] = []
    for first in range(0, cycle_count, window):
        started = time.perf_counter()
        sends = producer.pipeline(transaction=False)
        for number in range(first, min(first + window, cycle_count)):
            sends.xadd(stream, {"id": f"m-{number}", "kind": "order", "body": json.encode(BODY)})
        sends.execute()
        ((_, entries),) = consumer.xreadgroup("workers", "consumer", {stream: ">"}, count=window)
        bodies = [json.decode(fields[b"body"]) for _, fields in entries]
        consumer.xack(stream, "workers", *(entry_id for entry_id, _ in entries))
        latencies += [time.perf_counter() - started] * len(bodies)
    producer.unlink(stream)
    return latencies


def _drive(hiredis: bool, url: str, cycle_count: int, in_flight: int, lanes: int) -> Cycles:
    if not hiredis:
        sys.modules["hiredis"] = None  # redis-py uses its C parser whenever it can import it.
    _lane(url, 1, 1)
    started = time.perf_counter()
    with ThreadPoolExecutor(lanes) as threads:
        done = [threads.submit(_lane, url, cycle_count // lanes, in_flight // lanes) for _ in range(lanes)]
        latencies = [latency for lane in done for latency in lane.result()]
    return Cycles(time.perf_counter() - started, latencies)


def redis_cycles(hiredis: bool, url: str, cycle_count: int, in_flight: int, lanes: int) -> Cycles:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_drive, hiredis, url, cycle_count, in_flight, lanes).result()
