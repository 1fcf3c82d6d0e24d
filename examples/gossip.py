"""A Lab plugin with a role and two invariants: a rumour must reach everyone, and each hears it once.

town run examples/gossip.yaml
"""

from msgspec import Struct

from town import Agent
from town.lab import Violation, invariant, role


@role("gossip")
class Gossip(Agent):
    class Config(Struct):
        rumour: str = ""
        rounds: int = 20

    async def on_start(self, ctx):
        await ctx.register(["gossip"])
        if ctx.config["rumour"]:
            await self.hear(ctx, ctx.config["rumour"])

    async def handle_rumour(self, ctx, message):
        await self.hear(ctx, message.body["text"])

    async def hear(self, ctx, text):
        if not await ctx.recall("rumour"):
            await ctx.remember("rumour", text)
            await ctx.note(heard=text)
            await ctx.after(1, "spread", ctx.config["rounds"])

    async def timer_spread(self, ctx, rounds_left):
        for peer in await ctx.sample("gossip", 2):
            await ctx.send(peer, "rumour", {"text": await ctx.recall("rumour")})
        if rounds_left > 1:
            await ctx.after(1, "spread", rounds_left - 1)


@invariant("heard_once", reads=["agent_noted"])
def heard_once(trace):
    for name in trace.agents("gossip"):
        if len(notes := trace.find("agent_noted", observer=name)) > 1:
            raise Violation(notes[1], expected="one note", seen=f"{len(notes)} from {name}")


@invariant("everyone_told", mark="progress", reads=["message_delivered"])
def everyone_told(trace):
    listeners = [name for name, config in trace.agents("gossip").items() if not config["rumour"]]
    for name in listeners:
        if not trace.delivered("rumour", to=name):
            raise Violation(expected="the rumour to reach everyone", seen=f"none reach {name}")
    return f"All {len(listeners)} listeners were told."
