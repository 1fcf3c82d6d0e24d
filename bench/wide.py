"""Each feature that no other module times, through each interface, on a small input and a large one.

Each is timed once, start-up included, so the target catches steep growth and no more.
"""

import gc
import json
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mcp
import msgspec
import trio

from bench._load import ADMIN_TOKEN, BODY, call_all, create_run, daemon_on, seated
from bench._wide_inputs import FIND, SMALL, TOTAL, rows, transcript, write_inputs
from bench.measure import TOWN, Figure, seconds
from protocol import access, mailbox
from protocol import tasks as t
from protocol.operations import Nothing, Operation, admin, runs, tasks
from town import connect_tasks, run_pipeline
from town.agents.a2a.client import Client as A2AClient
from town.agents.a2a.client import Connection, new_message
from town.agents.clients import Keys, connect
from town.base import http
from town.evidence.verify import verify
from town.lab import load, simulate

Sizes = dict[str, int]
Times = dict[tuple[str, str], float]
"""Seconds, by the work and the unit that it grows with."""
Ask = Callable[[Operation, Any], Awaitable[Any]]

# In order: a command may use what one before it left. They follow the calls, which fill the store.
_COMMANDS = [
    ("run voting.json", "voters"),
    ("report {bundle}", "voters"),
    ("replay {bundle}", "voters"),
    ("visualize {bundle}", "voters"),
    ("receipt {bundle}", "voters"),
    ("verify-receipt {bundle}/receipt.json --bundle {bundle}", "voters"),
    ("mirror {bundle} mirror", "voters"),
    ("recover {fingerprint} --mirror mirror --out recovered", "voters"),
    ("compare supply.json --swap auth=plain.v1", "suppliers"),
    ("explore consensus.json --trials 20 --jobs 1", "acceptors"),
    ("campaign auction.json --trials 20 --jobs 1", "bidders"),
    ("run track.json", "rows"),
    ("atl check long.atl", "functions"),
    ("atl run long.atl", "functions"),
    ('atl run find.atl --args ["stock"] --facts facts.json', "rows"),
    ("atp import transcript.json --agent CLI", "facts"),
    ("atp export --agent CLI", "facts"),
    ("atp merge transcript.json --pool CLI", "facts"),
    ("atp verify transcript.json", "facts"),
    ("atp savings transcript.json", "facts"),
    ("atp agents --store town.db", "agents"),
    ("atp audit --verify --store town.db", "keys"),
    ("store backup backup.db --store town.db", "messages"),
    ("store restore backup.db --store restored.db", "messages"),
    ("skills --validate SKILL.md", "paragraphs"),
    ("onramp api.json", "operations"),
    ("services shelves", "operations"),
    ("pulse --report", "probes"),
    ("pulse --records", "probes"),
]


def run(quick: bool) -> Iterator[Figure]:
    scale = 3 if quick else 20
    small, large = _times(1), _times(scale)
    for (work, unit), large_s in large.items():
        few, many, small_s = SMALL[unit], SMALL[unit] * scale, small[work, unit]
        each_us = max(large_s - small_s, 0) / (many - few) * 1e6
        note = f"{small_s * 1e3:,.1f} ms for {few:,}; {each_us:,.1f} µs for each one more"
        target, met = "1.5x the small cost per unit", large_s / many <= 1.5 * small_s / few
        yield Figure(f"{work}, {many:,} {unit}", "ms", large_s * 1e3, target=target, met=met, note=note)


def _times(scale: int) -> Times:
    sizes = {unit: count * scale for unit, count in SMALL.items()}
    with tempfile.TemporaryDirectory() as scratch, daemon_on(f"{scratch}/town.db") as daemon:
        write_inputs(folder := Path(scratch), sizes)
        key = trio.run(_new_key, daemon.url)
        times = trio.run(_time_calls, daemon.url, key, sizes)
        return times | _time_commands(folder, {"TOWN_URL": daemon.url, "TOWN_API_KEY": key})


def _time_commands(folder: Path, variables: dict[str, str]) -> Times:
    times, names = Times(), {}
    town = partial(subprocess.run, cwd=folder, env=os.environ | variables, capture_output=True)
    for command, unit in _COMMANDS:
        started = time.perf_counter()
        done = town([TOWN, *(word.format_map(names) for word in command.split())])
        times[f"CLI: `town {command.replace('{', '').replace('}', '')}`", unit] = (
            time.perf_counter() - started
        )
        assert done.returncode == 0, (command, done.stdout[-2000:], done.stderr)
        if not names:
            (bundle,) = (folder / "runs").iterdir()
            manifest = json.loads((bundle / "manifest.json").read_text())
            names = {"bundle": bundle, "fingerprint": manifest["bundle_fingerprint"]}
    for name, work in [
        ("simulate", lambda: simulate(load(str(folder / "voting.json")))),
        ("verify", lambda: verify(bundle).require()),
    ]:
        gc.collect()  # Otherwise the calls before may leave it a full collection to pay for.
        times[f"Python: `{name}`", "voters"] = seconds(work)
    return times


async def _time_calls(url: str, key: str, sizes: Sizes) -> Times:
    times = Times()

    async def timed(work: str, unit: str, call: Awaitable[Any]) -> None:
        started = time.perf_counter()
        await call
        times[work, unit] = time.perf_counter() - started

    async with _surfaces(url, key) as surfaces:
        for surface, ask in surfaces.items():
            # The first call starts a worker, or loads a library.
            await ask(tasks.RUN_TASK, t.RunTask("total", "warm", args=[[]], source=TOTAL))
            for work, unit, operation, request in _task_calls(surface, sizes):
                if surface != "A2A" or unit == "rows":
                    await timed(f"{surface}: {work}", unit, ask(operation, request))

    async with connect_tasks(url, key) as town:
        work = [
            t.RunTask("total", task_id=str(n), args=[rows(3)], source=TOTAL) for n in range(sizes["agents"])
        ]
        await timed("Python: `run_pipeline`, a task each", "agents", run_pipeline(town, work, workers=4))
        hires = [t.RunTask("total", f"a{n}", args=[[]], source=TOTAL) for n in range(sizes["agents"])]
        await timed(
            "WebSocket: a first task for each", "agents", call_all(town.client, tasks.RUN_TASK, hires)
        )
        await timed("WebSocket: list agents", "agents", town.client.call(tasks.LIST_AGENTS, Nothing()))

    long_run = await create_run(url, ["writer", "reader"])
    async with seated(url, long_run, "writer") as writer:
        sends = [mailbox.Send(f"m-{n}", "reader", "order", BODY) for n in range(sizes["messages"])]
        for first in range(0, len(sends), 250):
            await call_all(writer, runs.SEND, sends[first : first + 250])
    keys = Keys(long_run.run_id, ADMIN_TOKEN, bearer=ADMIN_TOKEN)
    async with connect(url, keys, "http") as operator:
        owners = [access.IssueKey(f"owner-{n}") for n in range(sizes["keys"])]
        await timed("REST: issue keys in turn", "keys", call_all(operator, admin.ISSUE_KEY, owners))
        for work, unit, operation, request in [
            ("list keys", "keys", admin.LIST_KEYS, Nothing()),
            ("read the audit log", "keys", admin.AUDIT, access.AuditPage()),
            ("verify the audit log", "keys", admin.VERIFY_AUDIT, access.AuditAnchor()),
            ("read a run's events", "messages", runs.EVENTS, mailbox.Page()),
            ("read a run's intents", "messages", runs.INTENTS, mailbox.Page()),
        ]:
            await timed(f"REST: {work}", unit, operator.call(operation, request))
        pages = [mailbox.Page(after, 250) for after in range(0, len(sends), 250)]
        await timed("REST: page through a run's events", "messages", call_all(operator, runs.EVENTS, pages))
        await timed("REST: page backwards", "messages", call_all(operator, runs.EVENTS, pages[::-1]))
    return times


def _task_calls(name: str, sizes: Sizes) -> list[tuple[str, str, Operation, Any]]:
    """In order. Each surface has an agent, a pool and facts of its own."""
    facts = msgspec.Raw(transcript(sizes["facts"], name))
    adding = t.RunTask("total", "warm", args=[rows(sizes["rows"])])
    finding = t.RunTask("main", name, args=[f"{name}/0"], source=FIND)
    return [
        ("run a task on a table", "rows", tasks.RUN_TASK, adding),
        ("verify a transcript", "facts", tasks.VERIFY_TRANSCRIPT, t.Verify(facts)),
        ("estimate savings", "facts", tasks.SAVINGS, t.Estimate(facts)),
        ("import a transcript", "facts", tasks.IMPORT_TRANSCRIPT, t.Inherit(name, facts)),
        ("run a task on that agent", "facts", tasks.RUN_TASK, finding),
        ("run it again", "facts", tasks.RUN_TASK, finding),
        ("export a transcript", "facts", tasks.EXPORT_TRANSCRIPT, t.AgentName(name)),
        ("merge a transcript", "facts", tasks.MERGE_TRANSCRIPT, t.Merge(name, facts)),
        ("read a pool's facts", "facts", tasks.POOL_TRANSCRIPT, t.PoolName(name)),
    ]


@asynccontextmanager
async def _surfaces(url: str, key: str) -> AsyncIterator[dict[str, Ask]]:
    async def over_mcp(operation: Operation, request: Any) -> None:
        arguments = json.loads(msgspec.json.encode(request)) | {"api_key": key}
        result = await host.call_tool(operation.tool, arguments)
        assert not result.is_error, result.content

    async def over_a2a(_run_task: Operation, request: t.RunTask) -> None:
        task = await agent.within(60).send(new_message(msgspec.to_builtins(request)))
        assert task.status.state == "completed", task

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        socket, rest = await enter(connect_tasks(url, key)), await enter(connect_tasks(url, key, "http"))
        host = await enter(mcp.Client(f"{url}/mcp"))
        connection = Connection(await enter(http.new_client()), 0, Keys(bearer=key).headers())
        agent = A2AClient(connection, f"{url}/a2a", "1.0")
        yield {"WebSocket": socket.client.call, "REST": rest.client.call, "MCP": over_mcp, "A2A": over_a2a}


async def _new_key(url: str) -> str:
    async with connect(url, Keys(bearer=ADMIN_TOKEN), "http") as operator:
        return (await operator.call(admin.ISSUE_KEY, access.IssueKey("bench"))).key
