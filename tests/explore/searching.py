import json

import trio

from town.explore.search import Options, plan_search, search
from town.trials import Spec, build_subject


async def explore(spec, out, **options):
    report = plan_search(build_subject(spec), out, Options(**options))
    await search(spec, report, Options(**options))
    return report


def explore_now(spec, out, **options):
    return trio.run(lambda: explore(spec, out, **options))


def rows_of(folder):
    return [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]


def echo_town(folder, on_ping="pass", top="", **spec):
    """A client that pings until it is answered, and a server that first runs `on_ping`."""
    (folder / "echo.py").write_text(
        f"""
import os, signal, time, uuid
from town.lab import ReliableAgent, Violation, invariant, role
{top}

@role("client")
class Client(ReliableAgent):
    async def on_start(self, ctx):
        await self.request(ctx, "server", "ping", {{}})

@role("server")
class Server(ReliableAgent):
    async def handle_ping(self, ctx, message):
        {on_ping}
        await ctx.reply(message, "ack", {{}})

@invariant("answered", mark="progress")
def answered(trace):
    if not trace.delivered("ack"):
        raise Violation(*trace.sent("ping"), expected="an answer", seen="none")
"""
    )
    agents = [{"name": name, "role": name} for name in ("client", "server")]
    file = folder / "echo.yaml"
    file.write_text(json.dumps({"name": "echo", "seed": 0, "agents": agents, "plugin_files": ["echo.py"]}))
    return Spec("lab", str(file), **spec)
