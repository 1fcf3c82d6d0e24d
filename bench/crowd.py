"""1,000 connected agents pass 1,000,000 messages: does the daemon slow down, and does it keep the memory?"""

import resource
import tempfile
import time
from collections.abc import Iterable

import trio

from bench._load import BODY, Daemon, call_once, create_run, daemon_on, finish_run, seated
from bench.measure import Figure, resident_bytes
from protocol import mailbox as m
from protocol.operations import runs

_BATCH = 25
_MEGABYTE = 1e6


async def _ring(daemon: Daemon, agent_count: int, message_count: int) -> tuple[list[float], int]:
    """Each agent sends to the next, a batch at a time. Gives the time of each batch, and the peak memory."""
    names = [f"agent-{number}" for number in range(agent_count)]
    run = await create_run(daemon.url, names)
    settled_at: list[float] = []
    joined, everyone_in = [], trio.Event()

    async def play(name: str, neighbour: str) -> None:
        async with seated(daemon.url, run, name) as client:
            joined.append(name)
            if len(joined) == agent_count:
                everyone_in.set()
            await everyone_in.wait()
            for turn in range(message_count // agent_count // _BATCH):
                sends = [
                    m.Send(f"{name}-{turn}-{index}", neighbour, "order", BODY) for index in range(_BATCH)
                ]
                await call_once(client, runs.SEND_MANY, sends)
                owed = _BATCH
                while owed > 0:
                    claims = await client.receive(_BATCH)
                    await call_once(
                        client, runs.ACK_MANY, [m.Ack(it.message_id, it.fence, "processed") for it in claims]
                    )
                    owed -= len(claims)
                settled_at.append(time.perf_counter())

    async with trio.open_nursery() as nursery:
        for name, neighbour in zip(names, [*names[1:], names[0]], strict=True):
            nursery.start_soon(play, name, neighbour)
    peak = resident_bytes(daemon.pid)
    await finish_run(daemon.url, run.run_id)
    await trio.sleep(2)
    return settled_at, peak


def _rate(settled_at: list[float]) -> float:
    return _BATCH * (len(settled_at) - 1) / (settled_at[-1] - settled_at[0])


def run(quick: bool) -> Iterable[Figure]:
    agent_count, message_count = (100, 50_000) if quick else (1_000, 1_000_000)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with tempfile.TemporaryDirectory() as folder, daemon_on(f"{folder}/town.db") as daemon:
        idle = resident_bytes(daemon.pid)
        settled_at, peak = trio.run(_ring, daemon, agent_count, message_count)
        after = resident_bytes(daemon.pid)
    quarter = len(settled_at) // 4
    first, last = _rate(settled_at[: quarter + 1]), _rate(settled_at[-quarter - 1 :])
    work = f"{agent_count:,} connected agents, {message_count:,} messages"
    note = f"first quarter {first:,.0f}/s, whole run {_rate(settled_at):,.0f}/s"
    yield Figure(
        f"{work}: last quarter", "cycles/s", last, {}, "within 20% of the first", last >= 0.8 * first, note
    )
    yield Figure(
        f"{work}: daemon's memory after the run",
        "MB",
        after / _MEGABYTE,
        target="most of it given back",
        met=after - idle < (peak - idle) / 2,
        note=f"idle {idle / _MEGABYTE:.0f} MB, at the last message {peak / _MEGABYTE:.0f} MB",
    )
