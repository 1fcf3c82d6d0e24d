"""The daemon on each store, two daemons on one, a restart on a million messages, and recovery from faults."""

import asyncio
import json
import os
import signal
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial

import asyncpg
import trio

from bench._load import BODY, call_all, create_run, daemon_on, drive_cycles, seated
from bench.measure import Figure, side_by_side
from protocol import mailbox as m
from protocol.operations import Nothing, runs
from tests.stores.cluster import run_faults
from tests.stores.servers import Server, start_server

_IN_FLIGHT = 256
_SENDS_A_FRAME = 2000
_QUEUE = """
DROP TABLE IF EXISTS queue;
CREATE TABLE queue (id bigserial PRIMARY KEY, body jsonb, leased_until timestamptz NOT NULL DEFAULT 'epoch');
"""
_SEND = "INSERT INTO queue (body) SELECT $1::jsonb FROM generate_series(1, $2)"
_CLAIM = """
UPDATE queue SET leased_until = now() + interval '60 s' WHERE id = ANY (ARRAY(
    SELECT id FROM queue WHERE leased_until < now() ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED
)) RETURNING id, body
"""
_ACK = "DELETE FROM queue WHERE id = ANY ($1::bigint[])"


async def _queue_rate(url: str, connections: int, batch: int, seconds: float) -> float:
    """Send, claim and ack are a transaction each, of `batch` messages."""

    async def lane(connection: asyncpg.Connection) -> int:
        done = 0
        while time.perf_counter() < started + seconds:
            await connection.execute(_SEND, json.dumps(BODY), batch)
            claimed = {key: json.loads(body) for key, body in await connection.fetch(_CLAIM, batch)}
            await connection.execute(_ACK, list(claimed))
            done += len(claimed)
        await connection.close()
        return done

    opened = [await asyncpg.connect(url) for _ in range(connections)]
    await opened[0].execute(_QUEUE)
    started = time.perf_counter()
    return sum(await asyncio.gather(*map(lane, opened))) / (time.perf_counter() - started)


def _best_queue_rate(url: str, connections: Iterable[int], batch: int, seconds: float) -> float:
    return max(asyncio.run(_queue_rate(url, count, batch, seconds)) for count in connections)


def _rate(url: str, count: int, consumer_url: str | None = None) -> float:
    return trio.run(drive_cycles, url, count, _IN_FLIGHT, "ws", consumer_url).rate


async def _rate_on_separate_scopes(urls: list[str], count: int) -> float:
    started = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for url in urls:
            nursery.start_soon(drive_cycles, url, count // len(urls), _IN_FLIGHT)
    return count / (time.perf_counter() - started)


def _throughput(postgres: Server, redis: Server, folder: str, quick: bool) -> Iterator[Figure]:
    count, repeats, seconds = (10_000, 1, 0.5) if quick else (100_000, 3, 2.0)
    with daemon_on(f"{folder}/town.db") as embedded:
        for name, server in {"PostgreSQL": postgres, "Redis": redis}.items():
            store = server.url()
            with daemon_on(store) as one, daemon_on(store) as two:
                measures = {
                    "one": partial(_rate, one.url, count),
                    "Town on SQLite": partial(_rate, embedded.url, count),
                    "separate": partial(trio.run, _rate_on_separate_scopes, [one.url, two.url], count),
                    "shared": partial(_rate, one.url, count, two.url),
                }
                if server is postgres:
                    queue = partial(_best_queue_rate, postgres.base_url)
                    measures["plain SKIP LOCKED"] = partial(queue, (4, 16), 1, seconds)
                    measures["batched SKIP LOCKED"] = partial(queue, (2,), _IN_FLIGHT // 2, seconds)
                peers = side_by_side(repeats, measures)
            alone, separate, shared = (peers.pop(key) for key in ("one", "separate", "shared"))
            target, met = "", None
            if server is postgres:
                target = "half of SQLite, and 5x plain SKIP LOCKED"
                met = alone >= max(peers["Town on SQLite"] / 2, 5 * peers["plain SKIP LOCKED"])
            yield Figure(
                f"durable cycles on {name}, {_IN_FLIGHT} in flight", "cycles/s", alone, peers, target, met
            )
            yield Figure(f"two nodes on {name}, a run each", "cycles/s", separate, {"one node": alone})
            yield Figure(f"two nodes on {name}, one run", "cycles/s", shared, {"one node": alone})


async def _fill(url: str, count: int) -> m.RunCreated:
    run = await create_run(url, ["producer", "consumer"])
    async with seated(url, run, "producer") as producer:
        for first in range(0, count, _SENDS_A_FRAME):
            numbers = range(first, first + _SENDS_A_FRAME)
            await call_all(
                producer, runs.SEND, [m.Send(f"m-{n}", "consumer", "order", BODY) for n in numbers]
            )
    return run


async def _claim_one(url: str, run: m.RunCreated) -> None:
    async with seated(url, run, "consumer") as consumer:
        assert await consumer.call(runs.CLAIM, Nothing())


def _restart(name: str, store: str, count: int) -> Iterator[Figure]:
    with daemon_on(store) as daemon:
        run = trio.run(_fill, daemon.url, count)
        os.kill(daemon.pid, signal.SIGKILL)
    started = time.perf_counter()
    with daemon_on(store) as daemon:
        trio.run(create_run, daemon.url, ["newcomer"])
        ready_at = time.perf_counter()
        trio.run(_claim_one, daemon.url, run)
        load_s = time.perf_counter() - ready_at
    work, ready_s = f"after kill -9 with {count:,} messages waiting on {name}", ready_at - started
    yield Figure(f"{work}: start to first write", "s", ready_s, target="2 s", met=ready_s <= 2)
    yield Figure(f"{work}: first claim of the one run that holds them", "s", load_s)


def _faults(name: str, server: Server, rounds: int) -> Iterator[Figure]:
    outcome = trio.run(run_faults, server, rounds)
    history, found, slowest_s = outcome.history, len(outcome.violations), max(outcome.resumed_in_s)
    note = (
        f"{rounds} each of node kills, node pauses and database crashes; {len(history.sent):,} messages; "
        f"{history.refused_acks} stale acks refused"
    )
    yield Figure(f"three nodes on {name} under faults", "violations", found, {}, "0", found == 0, note)
    work = f"from {name}'s return until all three nodes write, at worst"
    yield Figure(work, "s", slowest_s, target="2 s", met=slowest_s <= 2)


def run(quick: bool) -> Iterable[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server("postgres") as postgres,
        start_server("redis") as redis,
    ):
        for name, server in {"PostgreSQL": postgres, "Redis": redis}.items():
            yield from _faults(name, server, 1 if quick else 9)
        yield from _throughput(postgres, redis, folder, quick)
        for name, store in {"SQLite": f"{folder}/full.db", "PostgreSQL": postgres.url()}.items():
            yield from _restart(name, store, 20_000 if quick else 1_000_000)
