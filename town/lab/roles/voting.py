"""One agent, one vote."""

from typing import Annotated

from msgspec import Meta

from town.agents.api import Message
from town.lab.context import LabContext
from town.lab.roles.base import OPENING_S, ReliableAgent, Settings, Text, Wait, first_time


class BallotBox(ReliableAgent):
    """Counts each voter's first valid ballot until the close. With none yet, it stays open."""

    class Config(Settings, kw_only=True):
        choices: Annotated[list[Text], Meta(min_length=1)]
        close_after: Wait = 3.0

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["vote.tally"])
        await ctx.remember("tally", dict.fromkeys(ctx.config["choices"], 0))
        await ctx.after(OPENING_S, "open")

    async def timer_open(self, ctx: LabContext, _: None) -> None:
        for voter in await ctx.find("vote.cast"):
            await self.request(ctx, voter, "vote_open", {"choices": ctx.config["choices"]})
        await ctx.after(ctx.config["close_after"], "close")

    async def handle_ballot(self, ctx: LabContext, message: Message) -> None:
        choice = message.body.get("choice")
        if await ctx.recall("closed"):
            await ctx.note(rejected=message.id, reason="late")
        elif choice not in ctx.config["choices"]:
            await ctx.note(rejected=message.id, reason="no such choice")
        elif await self.may_vote(ctx, message.sender):
            tally = await ctx.recall("tally")
            await ctx.remember("tally", tally | {choice: tally[choice] + 1})
        else:
            await ctx.note(rejected=message.id, reason="already voted")
        await ctx.reply(message, "ack", {})

    async def may_vote(self, ctx: LabContext, voter: str) -> bool:
        return await first_time(ctx, f"voted/{voter}")

    async def timer_close(self, ctx: LabContext, _: None) -> None:
        tally = await ctx.recall("tally")
        if not any(tally.values()):
            await ctx.after(ctx.config["close_after"], "close")
            return
        await ctx.remember("closed", True)
        result = {"tally": tally, "winner": max(ctx.config["choices"], key=tally.__getitem__)}
        for voter in await ctx.find("vote.cast"):
            await self.request(ctx, voter, "vote_result", result)


class Voter(ReliableAgent):
    """Casts its ballot, twice if it is told to cheat."""

    class Config(Settings, kw_only=True):
        choice: Text
        double_vote: bool = False

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["vote.cast"])

    async def handle_vote_open(self, ctx: LabContext, message: Message) -> None:
        await ctx.reply(message, "ack", {})
        if await first_time(ctx, f"voted/{message.sender}"):
            for _ in range(2 if ctx.config["double_vote"] else 1):
                await self.request(ctx, message.sender, "ballot", {"choice": ctx.config["choice"]})

    async def handle_vote_result(self, ctx: LabContext, message: Message) -> None:
        await ctx.reply(message, "ack", {})
