"""A replicated counter: any replica takes an increment, and passes it on. `bug` plants one mistake.

town explore examples/protocols/counter.yaml --set bug=high_water_mark
"""

from typing import Literal

from msgspec import Struct

from town import Agent
from town.lab import ReliableAgent, Violation, invariant, role

Bug = Literal[
    "none",
    "high_water_mark",  # A replica takes any increment below a client's latest for one that it has seen.
    "forgets_seen",  # The count is on the replica's disk, and the increments that it has seen are not.
    "writes_behind",  # A replica answers at once, and writes to its disk a moment later.
    "renumbers_on_failover",  # A client that turns to another replica gives the increment a new number.
    "forgets_number",  # A client's last number is not on its disk.
    "short_memory",  # A replica remembers only the last two increments of each client.
]


@role("replica")
class Replica(ReliableAgent):
    class Config(Struct):
        bug: Bug = "none"

    seen = None

    async def on_start(self, ctx):
        await ctx.register(["replica"])

    async def handle_add(self, ctx, message):
        if await self.apply(ctx, message.body["increment"]):
            for peer in await ctx.find("replica"):
                if peer != ctx.name:
                    await self.request(ctx, peer, "replicate", {"increment": message.body["increment"]})
        await ctx.send(message.sender, "added", message.body)

    async def handle_replicate(self, ctx, message):
        await self.apply(ctx, message.body["increment"])
        await ctx.reply(message, "ack", {})

    async def apply(self, ctx, increment):
        """Whether it was new."""
        bug, (client, number) = ctx.config["bug"], increment
        if self.seen is None:
            self.count, self.seen = await ctx.recall("disk", [0, {}])
        numbers = self.seen.setdefault(client, [])
        if number <= max(numbers, default=0) if bug == "high_water_mark" else number in numbers:
            return False
        numbers.append(number)
        if bug == "short_memory":
            del numbers[:-2]
        self.count += 1
        await ctx.note(count=self.count)
        await (ctx.after(0.05, "flush") if bug == "writes_behind" else self.timer_flush(ctx, None))
        return True

    async def timer_flush(self, ctx, _):
        if self.seen is not None:
            await ctx.remember("disk", [self.count, {} if ctx.config["bug"] == "forgets_seen" else self.seen])


@role("client")
class Client(Agent):
    """Makes its increments one after another. It asks a replica twice, and then turns to the next."""

    class Config(Struct):
        bug: Bug = "none"
        increments: int = 3
        timeout: float = 1.0

    number = None

    async def on_start(self, ctx):
        await ctx.remember("replica", ctx.random.randrange(100))
        await ctx.after(round(ctx.random.uniform(0.1, 1), 3), "next")

    async def timer_next(self, ctx, _):
        await ctx.remember("started", await ctx.recall("started", 0) + 1)
        await ctx.note(adds=1)
        await self.ask(ctx, await self.new_number(ctx), 1)

    async def new_number(self, ctx):
        self.number = (self.number or await ctx.recall("number", 0)) + 1
        if ctx.config["bug"] != "forgets_number":
            await ctx.remember("number", self.number)
        await ctx.remember("pending", self.number)
        return self.number

    async def ask(self, ctx, number, tries):
        replicas = await ctx.find("replica")
        replica = replicas[await ctx.recall("replica") % len(replicas)]
        await ctx.send(replica, "add", {"increment": [ctx.name, number]})
        await ctx.after(ctx.config["timeout"], "retry", [number, tries])

    async def timer_retry(self, ctx, data):
        number, tries = data
        if number != await ctx.recall("pending"):
            return
        if tries % 2 == 0:
            await ctx.remember("replica", await ctx.recall("replica") + 1)
            if ctx.config["bug"] == "renumbers_on_failover":
                number = await self.new_number(ctx)
        await self.ask(ctx, number, tries + 1)

    async def handle_added(self, ctx, message):
        if message.body["increment"][1] == await ctx.recall("pending"):
            await ctx.remember("pending", 0)
            if await ctx.recall("started") < ctx.config["increments"]:
                await ctx.after(1, "next")


@invariant("never_overcounts", reads=["agent_noted"])
def never_overcounts(trace):
    added = 0
    for note in trace.find("agent_noted"):
        added += note.detail.get("adds", 0)
        if note.detail.get("count", 0) > added:
            raise Violation(note, expected=f"a count of at most {added}", seen=str(note.detail["count"]))


@invariant("converges", mark="progress", reads=["agent_noted"])
def converges(trace):
    total = sum(config["increments"] for config in trace.agents("client").values())
    for replica in trace.agents("replica"):
        last = trace.find("agent_noted", observer=replica)[-1:]
        if (count := last[0].detail["count"] if last else 0) < total:
            raise Violation(*last, expected=f"{replica} to reach {total}", seen=str(count))
