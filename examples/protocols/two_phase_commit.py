"""Two-phase commit with presumed abort. A bank in doubt asks the others too. `bug` plants one mistake.

town explore examples/protocols/two_phase_commit.yaml --set bug=unlogged_commit
"""

from typing import Literal

from msgspec import Struct, field

from town import Agent
from town.lab import Violation, invariant, role

Bug = Literal[
    "none",
    "unlogged_commit",  # The coordinator's decision to commit is not on its disk.
    "gives_up",  # A bank that voted yes aborts by itself when nobody answers.
    "forgets_vote",  # A bank's vote is not on its disk.
    "unlogged_abort",  # A bank that has not voted tells another to abort, and may yet vote yes.
    "presumes_early",  # The coordinator presumes abort for a transfer whose votes it is still collecting.
    "counts_twice",  # The coordinator counts a vote each time that it arrives.
]


@role("coordinator")
class Coordinator(Agent):
    class Config(Struct):
        bug: Bug = "none"
        transfers: list[int] = field(default_factory=lambda: [10, 500, 20])
        timeout: float = 3.0

    def __init__(self):
        self.votes, self.committed = {}, set()

    async def on_start(self, ctx):
        await ctx.register(["party"])
        for number in range(len(ctx.config["transfers"])):
            await ctx.after(1 + 2 * number, "begin", number)

    async def timer_begin(self, ctx, number):
        self.votes[number] = set()
        for bank in await ctx.find("bank"):
            await ctx.send(bank, "prepare", {"transfer": number, "cents": ctx.config["transfers"][number]})
        await ctx.after(ctx.config["timeout"], "expire", number)

    async def handle_vote(self, ctx, message):
        if (number := message.body["transfer"]) not in self.votes:
            return
        votes = self.votes[number]
        votes.add(len(votes) if ctx.config["bug"] == "counts_twice" else message.sender)
        if not message.body["yes"]:
            await self.decide(ctx, number, "abort")
        elif len(votes) == len(await ctx.find("bank")):
            self.committed.add(number)
            if ctx.config["bug"] != "unlogged_commit":
                await ctx.remember(f"committed/{number}", True)
            await self.decide(ctx, number, "commit")

    async def timer_expire(self, ctx, number):
        if number in self.votes:
            await self.decide(ctx, number, "abort")

    async def decide(self, ctx, number, outcome):
        del self.votes[number]
        for bank in await ctx.find("bank"):
            await ctx.send(bank, "outcome", {"transfer": number, "outcome": outcome})

    async def handle_inquiry(self, ctx, message):
        if (number := message.body["transfer"]) not in self.votes or ctx.config["bug"] == "presumes_early":
            committed = number in self.committed or await ctx.recall(f"committed/{number}")
            outcome = "commit" if committed else "abort"
            await ctx.send(message.sender, "outcome", {"transfer": number, "outcome": outcome})


@role("bank")
class Bank(Agent):
    class Config(Struct):
        bug: Bug = "none"
        limit_cents: int = 1000
        patience: float = 1.0

    def __init__(self):
        self.prepared = set()

    async def on_start(self, ctx):
        await ctx.register(["party", "bank"])

    async def state(self, ctx, number):
        return await ctx.recall(f"transfer/{number}", "prepared" if number in self.prepared else None)

    async def handle_prepare(self, ctx, message):
        number = message.body["transfer"]
        if await self.state(ctx, number) is None:
            if message.body["cents"] > ctx.config["limit_cents"]:
                await self.end(ctx, number, "abort")
            else:
                self.prepared.add(number)
                if ctx.config["bug"] != "forgets_vote":
                    await ctx.remember(f"transfer/{number}", "prepared")
                await ctx.after(ctx.config["patience"], "doubt", [number, 1])
        yes = await self.state(ctx, number) != "abort"
        await ctx.send(message.sender, "vote", {"transfer": number, "yes": yes})

    async def timer_doubt(self, ctx, data):
        number, tries = data
        if await self.state(ctx, number) in ("commit", "abort"):
            return
        if ctx.config["bug"] == "gives_up" and tries > 5:
            await self.end(ctx, number, "abort")
            return
        for party in await ctx.find("party"):
            if party != ctx.name:
                await ctx.send(party, "inquiry", {"transfer": number})
        await ctx.after(ctx.config["patience"], "doubt", [number, tries + 1])

    async def handle_inquiry(self, ctx, message):
        state = await self.state(ctx, number := message.body["transfer"])
        if state is None and ctx.config["bug"] != "unlogged_abort":
            await self.end(ctx, number, "abort")
        if state != "prepared":
            await ctx.send(message.sender, "outcome", {"transfer": number, "outcome": state or "abort"})

    async def handle_outcome(self, ctx, message):
        if await self.state(ctx, number := message.body["transfer"]) in (None, "prepared"):
            await self.end(ctx, number, message.body["outcome"])

    async def end(self, ctx, number, outcome):
        await ctx.remember(f"transfer/{number}", outcome)
        await ctx.note(transfer=number, outcome=outcome)


@invariant("all_or_nothing", reads=["agent_noted"])
def all_or_nothing(trace):
    first = {}
    for note in trace.find("agent_noted"):
        other = first.setdefault(note.detail["transfer"], note)
        if other.detail != note.detail:
            seen = " and ".join(f"{it.observer} {it.detail['outcome']}" for it in (other, note))
            raise Violation(note, other, expected="one outcome for a transfer", seen=seen)


@invariant("nobody_left_in_doubt", mark="progress", reads=["agent_noted", "message_sent"])
def nobody_left_in_doubt(trace):
    trace.sent("prepare")
    for vote in trace.sent("vote"):
        bank = vote.detail["from"]
        if not trace.find("agent_noted", observer=bank, transfer=vote.detail["body"]["transfer"]):
            raise Violation(vote, expected="an outcome for each vote", seen=f"none at {bank}")
