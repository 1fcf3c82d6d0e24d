"""Single-decree Paxos.

`poll` and `promise` are its first phase, `prepare` and `prepare_ack` its second. Nothing can have
been accepted below ballot 0, so the proposer that owns it starts at the second.
"""

from typing import Any

from protocol.records import Json
from town.agents.api import Message, Reject
from town.lab.context import LabContext
from town.lab.roles.base import OPENING_S, RETRY_S, ReliableAgent, Settings, Wait, first_time, read


class Proposer(ReliableAgent):
    """Commits a value once a majority of the acceptors has accepted it."""

    class Config(Settings, kw_only=True):
        value: Any
        retry_after: Wait = RETRY_S

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["consensus.propose"])
        await ctx.after(OPENING_S, "propose", 0)

    def quorum(self, acceptors: int) -> int:
        return acceptors // 2 + 1

    async def timer_propose(self, ctx: LabContext, attempt: int) -> None:
        proposers, acceptors = await ctx.find("consensus.propose"), await ctx.find("consensus.accept")
        if ctx.name not in proposers:
            raise Reject("my card is not in the index")
        ballot = attempt * len(proposers) + proposers.index(ctx.name)
        state = {"attempt": attempt, "ballot": ballot, "value": ctx.config["value"], "adopted": -1}
        state["quorum"] = self.quorum(len(acceptors))
        await self.enter(ctx, state, "poll" if ballot else "prepare")

    async def enter(self, ctx: LabContext, state: Json, phase: str) -> None:
        await ctx.remember("state", state | {"phase": phase, "votes": 0})
        body = {"ballot": state["ballot"]} | ({} if phase == "poll" else {"value": state["value"]})
        for acceptor in await ctx.find("consensus.accept"):
            await self.request(ctx, acceptor, phase, body, ctx.config["retry_after"])

    async def handle_promise(self, ctx: LabContext, message: Message) -> None:
        if state := await self.awaiting(ctx, message, "poll"):
            if (accepted := read(message, "accepted", int)) > state["adopted"]:
                state.update(adopted=accepted, value=message.body.get("value"))
            await self.count(ctx, state, message.sender, then="prepare")

    async def handle_prepare_ack(self, ctx: LabContext, message: Message) -> None:
        if state := await self.awaiting(ctx, message, "prepare"):
            if message.body.get("value") != state["value"]:
                raise Reject("that is not the value proposed")
            await self.count(ctx, state, message.sender, then="commit")

    async def handle_nack(self, ctx: LabContext, message: Message) -> None:
        if state := await self.awaiting(ctx, message, "poll", "prepare"):
            await ctx.remember("state", state | {"phase": "outbid"})
            # Rivals wait for different times, so that one of them gets through.
            wait_s = ctx.config["retry_after"] * (1 + state["attempt"]) * (1 + ctx.random.random())
            await ctx.after(wait_s, "propose", state["attempt"] + 1)

    async def awaiting(self, ctx: LabContext, message: Message, *phases: str) -> Json | None:
        state: Json | None = await ctx.recall("state")
        return (
            state
            if state and state["phase"] in phases and state["ballot"] == read(message, "ballot", int)
            else None
        )

    async def count(self, ctx: LabContext, state: Json, voter: str, then: str) -> None:
        state["votes"] += await first_time(ctx, f"vote/{state['ballot']}/{state['phase']}/{voter}")
        if state["votes"] >= state["quorum"]:
            await self.enter(ctx, state, then)
        else:
            await ctx.remember("state", state)


class Acceptor(ReliableAgent):
    """Accepts a value unless it has promised a higher ballot."""

    class Config(Settings, kw_only=True):
        pass

    async def on_start(self, ctx: LabContext) -> None:  # type: ignore[override]
        await ctx.register(["consensus.accept"])

    async def handle_poll(self, ctx: LabContext, message: Message) -> None:
        if await self.promise(ctx, message):
            accepted, value = await ctx.recall("accepted", [-1, None])
            await ctx.reply(
                message, "promise", {"ballot": message.body["ballot"], "accepted": accepted, "value": value}
            )

    async def handle_prepare(self, ctx: LabContext, message: Message) -> None:
        if await self.promise(ctx, message):
            ballot, value = message.body["ballot"], message.body.get("value")
            await ctx.remember("accepted", [ballot, value])
            await ctx.reply(message, "prepare_ack", {"ballot": ballot, "value": value})

    async def handle_commit(self, ctx: LabContext, message: Message) -> None:
        if await first_time(ctx, "committed"):
            await ctx.note(committed=message.body.get("value"))
        await ctx.reply(message, "ack", {})

    async def promise(self, ctx: LabContext, message: Message) -> bool:
        ballot = read(message, "ballot", int)
        if ballot < await ctx.recall("promised", 0):
            await ctx.reply(message, "nack", {"ballot": ballot})
            return False
        await ctx.remember("promised", ballot)
        return True
