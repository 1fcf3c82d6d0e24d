"""Load for a real daemon: start one, open a run, and drive send, claim and ack cycles through it."""

import os
import secrets
import statistics
import subprocess
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import trio

from bench.measure import TOWN
from protocol import mailbox as m
from protocol.operations import Nothing, Operation, runs
from protocol.refusals import Refused
from town.agents.clients import Client, Keys, LinkClient, Wire, connect

BODY = {"sku": "widget", "quantity": 2, "unit_price_cents": 1995}
ADMIN_TOKEN = secrets.token_hex(16)


@dataclass(frozen=True)
class Daemon:
    url: str
    pid: int


@dataclass
class Cycles:
    """A cycle runs from just before its send until the reply to its ack."""

    seconds: float = 0.0
    latencies_s: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies_s) / self.seconds

    def percentile_ms(self, percent: int) -> float:
        return 1000 * statistics.quantiles(self.latencies_s, n=100)[percent - 1]


@contextmanager
def daemon_on(store: str) -> Iterator[Daemon]:
    argv = [TOWN, "serve", "--port", "0", "--store", store]
    env = os.environ | {"TOWN_ADMIN_TOKEN": ADMIN_TOKEN}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield Daemon(process.stdout.readline().split()[-1], process.pid)
        finally:
            process.terminate()


async def create_run(url: str, names: list[str]) -> m.RunCreated:
    profile = {"name": "load", "roles": dict.fromkeys(names, "worker"), "lease_seconds": 60}
    async with connect(url, Keys(admin_token=ADMIN_TOKEN), "http") as admin:
        return await admin.call(runs.CREATE_RUN, m.CreateRun(profile))


async def finish_run(url: str, run_id: str) -> None:
    async with connect(url, Keys(run_id, ADMIN_TOKEN), "http") as admin:
        await admin.call(runs.FINISH, Nothing())


@asynccontextmanager
async def seated(url: str, run: m.RunCreated, name: str, wire: Wire = "ws") -> AsyncIterator[Client]:
    async with connect(url, Keys(run.run_id), wire) as client:
        await client.join(m.Join(name, run.join_tokens[name]))
        yield client


async def call_all(client: Client, operation: object, requests: list) -> None:
    if isinstance(client, LinkClient):
        for outcome in await client.call_many(operation, requests):
            if isinstance(outcome, Refused):
                raise outcome
    else:
        for request in requests:
            await client.call(operation, request)


async def call_once(client: Client, many: Operation, items: list) -> None:
    """`many` is `send_many` or `ack_many`."""
    outcome = await client.call(many, many.request(items))
    assert not outcome.refused, outcome


async def drive_cycles(
    url: str, count: int, in_flight: int, wire: Wire = "ws", consumer_url: str | None = None
) -> Cycles:
    """A producer and a consumer on a connection each, with never more than `in_flight` cycles open."""
    run = await create_run(url, ["producer", "consumer"])
    cycles, sent_at = Cycles(), dict[str, float]()
    room, freed = in_flight, trio.lowlevel.ParkingLot()

    async def produce(producer: Client) -> None:
        nonlocal room
        for first in range(0, count, in_flight):
            while room < in_flight:
                await freed.park()
            ids = [f"m-{number}" for number in range(first, min(first + in_flight, count))]
            room -= len(ids)
            sent_at.update(dict.fromkeys(ids, time.perf_counter()))
            sends = [m.Send(message_id, "consumer", "order", BODY) for message_id in ids]
            nursery.start_soon(call_once, producer, runs.SEND_MANY, sends)

    async def settle(consumer: Client, claims: list[m.Claim]) -> None:
        nonlocal room
        await call_once(
            consumer, runs.ACK_MANY, [m.Ack(it.message_id, it.fence, "processed") for it in claims]
        )
        now = time.perf_counter()
        cycles.latencies_s += [now - sent_at.pop(claim.message_id) for claim in claims]
        cycles.seconds = now - started
        room += len(claims)
        freed.unpark()

    async with (
        seated(url, run, "producer", wire) as producer,
        seated(consumer_url or url, run, "consumer", wire) as consumer,
        trio.open_nursery() as nursery,
    ):
        started, claimed = time.perf_counter(), 0
        nursery.start_soon(produce, producer)
        while claimed < count:
            claims = await consumer.receive(in_flight)
            claimed += len(claims)
            nursery.start_soon(settle, consumer, claims)
    await finish_run(url, run.run_id)
    return cycles
