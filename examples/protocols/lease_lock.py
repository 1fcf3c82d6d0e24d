"""A lock that is held on a lease, and a store that it guards with fencing tokens. `bug` plants one mistake.

town explore examples/protocols/lease_lock.yaml --set bug=no_fencing
"""

from itertools import pairwise
from typing import Literal

from msgspec import Struct

from town import Agent
from town.lab import Violation, invariant, role

Bug = Literal[
    "none",
    "no_fencing",  # The store serves a worker whose lease has passed to another.
    "fences_writes_only",  # A read does not shut out the holders of earlier tokens.
    "lease_from_grant",  # A worker times its lease from the grant's arrival, not from its own request.
    "releases_any",  # A release frees the lock, whoever holds it now.
    "forgets_lease",  # The current lease is not on the lock's disk.
    "forgets_fence",  # The highest token that the store has seen is not on its disk.
]


@role("lock")
class Lock(Agent):
    class Config(Struct):
        bug: Bug = "none"
        lease: float = 2.0

    held_until = None

    async def hold(self, ctx, until):
        self.held_until = until
        if ctx.config["bug"] != "forgets_lease":
            await ctx.remember("held_until", until)

    async def handle_acquire(self, ctx, message):
        if self.held_until is None:
            self.held_until = await ctx.recall("held_until", 0)
        if ctx.now >= self.held_until:
            await ctx.remember("token", token := await ctx.recall("token", 0) + 1)
            await self.hold(ctx, ctx.now + ctx.config["lease"])
            await ctx.send(
                message.sender, "grant", message.body | {"token": token, "lease": ctx.config["lease"]}
            )

    async def handle_release(self, ctx, message):
        if message.body["token"] == await ctx.recall("token") or ctx.config["bug"] == "releases_any":
            await self.hold(ctx, 0)


@role("store")
class Store(Agent):
    class Config(Struct):
        bug: Bug = "none"

    highest = None

    async def admits(self, ctx, token, *, fence=True):
        if token < (self.highest or await ctx.recall("fence", 0)) and ctx.config["bug"] != "no_fencing":
            return False
        if fence:
            self.highest = token
            if ctx.config["bug"] != "forgets_fence":
                await ctx.remember("fence", token)
        return True

    async def handle_read(self, ctx, message):
        if await self.admits(ctx, message.body["token"], fence=ctx.config["bug"] != "fences_writes_only"):
            await ctx.send(message.sender, "value", message.body | {"value": await ctx.recall("value", 0)})

    async def handle_write(self, ctx, message):
        token, value = message.body["token"], message.body["value"]
        if await self.admits(ctx, token):
            if not await ctx.recall(f"written/{token}"):
                await ctx.remember(f"written/{token}", True)
                await ctx.remember("value", value)
                await ctx.note(stores=value)
            await ctx.send(message.sender, "written", {"token": token})


@role("worker")
class Worker(Agent):
    """Adds one to the stored value, `jobs` times, each under the lock."""

    class Config(Struct):
        bug: Bug = "none"
        jobs: int = 2

    token, read, until = None, None, 0

    async def on_start(self, ctx):
        await ctx.after(round(ctx.random.random(), 3), "acquire")

    async def timer_acquire(self, ctx, _):
        if await ctx.recall("done", 0) < ctx.config["jobs"]:
            if ctx.now >= self.until:
                await ctx.send("lock", "acquire", {"asked_at": ctx.now})
            await ctx.after(round(ctx.random.uniform(0.5, 1.5), 3), "acquire")

    async def handle_grant(self, ctx, message):
        grant = message.body
        until = (ctx.now if ctx.config["bug"] == "lease_from_grant" else grant["asked_at"]) + grant["lease"]
        if ctx.now < until and grant["token"] > await ctx.recall("token", 0):
            await ctx.remember("token", grant["token"])
            self.token, self.until = grant["token"], until
            await ctx.note(holds_until=until)
            await ctx.send("store", "read", {"token": self.token})

    async def handle_value(self, ctx, message):
        if message.body["token"] == self.token and ctx.now < self.until and self.read != self.token:
            self.read = self.token
            await ctx.send("store", "write", {"token": self.token, "value": message.body["value"] + 1})

    async def handle_written(self, ctx, message):
        if message.body["token"] == self.token:
            await ctx.remember("done", await ctx.recall("done", 0) + 1)
            await ctx.note(holds_until=0)
            await ctx.send("lock", "release", {"token": self.token})
            self.token, self.until = None, 0


@invariant("one_holder", reads=["agent_noted"])
def one_holder(trace):
    claims = {}
    for note in trace.find("agent_noted"):
        if "holds_until" in note.detail:
            claims[note.observer] = note
            if len(held := [it for it in claims.values() if it.detail["holds_until"] > note.at + 1e-6]) > 1:
                raise Violation(*held, expected="one holder", seen=" and ".join(it.observer for it in held))


@invariant("no_lost_update", reads=["agent_noted"])
def no_lost_update(trace):
    for before, after in pairwise(trace.find("agent_noted", observer="store")):
        if after.detail["stores"] != (due := before.detail["stores"] + 1):
            raise Violation(after, before, expected=f"the value {due}", seen=str(after.detail["stores"]))


@invariant("every_job_done", mark="progress", reads=["agent_noted"])
def every_job_done(trace):
    for worker, config in trace.agents("worker").items():
        if (done := len(trace.find("agent_noted", observer=worker, holds_until=0))) < config["jobs"]:
            raise Violation(expected=f"{config['jobs']} jobs from {worker}", seen=str(done))
