"""Single-decree Paxos, in which each proposer also learns. `bug` plants one mistake.

town explore examples/protocols/paxos.yaml --set bug=stale_promises
"""

from typing import Literal

from msgspec import Struct

from town import Agent
from town.lab import Violation, invariant, role

Bug = Literal[
    "none",
    "forgets_promise",  # An acceptor's promise is not on its disk.
    "accepts_without_promising",  # Accepting a ballot does not raise the acceptor's promise to it.
    "first_value",  # A proposer adopts the first value that is reported, not that of the highest ballot.
    "stale_promises",  # A proposer counts promises that were made to its earlier ballots.
    "mixes_ballots",  # A learner adds up acceptances of one value in different ballots.
    "counts_twice",  # A proposer counts a promise each time that it arrives.
    "reuses_ballot",  # A proposer's last round is not on its disk.
    "forgets_accepted",  # What an acceptor has accepted is not on its disk.
]
NO_BALLOT = [0, ""]


@role("paxos_acceptor")
class Acceptor(Agent):
    class Config(Struct):
        bug: Bug = "none"

    promised, accepted = None, None

    async def on_start(self, ctx):
        await ctx.register(["acceptor"])

    async def may_join(self, ctx, ballot):
        return ballot >= (self.promised or await ctx.recall("promised", NO_BALLOT))

    async def promise(self, ctx, ballot):
        self.promised = ballot
        if ctx.config["bug"] != "forgets_promise":
            await ctx.remember("promised", ballot)

    async def handle_prepare(self, ctx, message):
        if await self.may_join(ctx, ballot := message.body["ballot"]):
            await self.promise(ctx, ballot)
            accepted = self.accepted or await ctx.recall("accepted")
            await ctx.send(message.sender, "promise", {"ballot": ballot, "accepted": accepted})

    async def handle_accept(self, ctx, message):
        if await self.may_join(ctx, ballot := message.body["ballot"]):
            if ctx.config["bug"] != "accepts_without_promising":
                await self.promise(ctx, ballot)
            self.accepted = [ballot, message.body["value"]]
            if ctx.config["bug"] != "forgets_accepted":
                await ctx.remember("accepted", self.accepted)
            await ctx.send(message.sender, "accepted", message.body)


@role("paxos_proposer")
class Proposer(Agent):
    class Config(Struct):
        bug: Bug = "none"
        retry: float = 1.0

    def __init__(self):
        self.ballot, self.promises, self.accepted = None, None, {}

    async def on_start(self, ctx):
        await ctx.after(round(ctx.random.uniform(0.1, 1), 3), "propose")

    async def timer_propose(self, ctx, _):
        if await ctx.recall("decided"):
            return
        bug, number = ctx.config["bug"], (self.ballot[0] if self.ballot else await ctx.recall("round", 0)) + 1
        if bug != "reuses_ballot":
            await ctx.remember("round", number)
        self.ballot, self.promises = [number, ctx.name], {}
        await self.tell_acceptors(ctx, "prepare", {"ballot": self.ballot})
        await ctx.after(round(ctx.config["retry"] * ctx.random.uniform(1, 2), 3), "propose")

    async def handle_promise(self, ctx, message):
        bug = ctx.config["bug"]
        if self.promises is None or (message.body["ballot"] != self.ballot and bug != "stale_promises"):
            return
        voter = len(self.promises) if bug == "counts_twice" else message.sender
        self.promises[voter] = message.body["accepted"]
        if await self.is_majority(ctx, self.promises):
            reported = [it for it in self.promises.values() if it] or [[NO_BALLOT, ctx.name]]
            _, value = reported[0] if bug == "first_value" else max(reported)
            self.promises = None
            await self.tell_acceptors(ctx, "accept", {"ballot": self.ballot, "value": value})

    async def handle_accepted(self, ctx, message):
        value = message.body["value"]
        tally = value if ctx.config["bug"] == "mixes_ballots" else tuple(message.body["ballot"])
        self.accepted.setdefault(tally, set()).add(message.sender)
        if await self.is_majority(ctx, self.accepted[tally]) and not await ctx.recall("decided"):
            await ctx.remember("decided", value)
            await ctx.note(decides=value)

    async def tell_acceptors(self, ctx, kind, body):
        for acceptor in await ctx.find("acceptor"):
            await ctx.send(acceptor, kind, body)

    async def is_majority(self, ctx, acceptors):
        return 2 * len(acceptors) > len(await ctx.find("acceptor"))


@invariant("one_value", reads=["agent_noted"])
def one_value(trace):
    decisions = trace.find("agent_noted")
    if len(values := {note.detail["decides"] for note in decisions}) > 1:
        raise Violation(*decisions[::-1], expected="one value", seen=" and ".join(sorted(values)))


@invariant("everyone_decides", mark="progress", reads=["agent_noted"])
def everyone_decides(trace):
    for proposer in trace.agents("paxos_proposer"):
        if not trace.find("agent_noted", observer=proposer):
            raise Violation(expected="every proposer to decide", seen=f"nothing from {proposer}")
