"""Two candidates and four voters, with planted bugs. The first class of each role is the fixed twin."""

from town.lab import ReliableAgent, Violation, invariant, role

VOTERS = [f"voter-{number}" for number in range(1, 5)]


@role("Candidate")
class Candidate(ReliableAgent):
    """Leads once a majority has voted for it."""

    quorum = len(VOTERS) // 2 + 1

    async def on_start(self, ctx):
        await ctx.after(ctx.config["stands_at"], "stand")

    async def timer_stand(self, ctx, _):
        for voter in VOTERS:
            await self.request(ctx, voter, "canvass", {})

    async def handle_vote(self, ctx, message):
        if message.body["candidate"] == ctx.name:
            votes = self.count(await ctx.recall("votes", []), message.sender)
            await ctx.remember("votes", votes)
            if len(votes) >= self.quorum:
                await ctx.note(leads=True)

    def count(self, votes, voter):
        return sorted({*votes, voter})


@role("QuorumOffByOne")
class QuorumOffByOne(Candidate):
    quorum = len(VOTERS) // 2


@role("CountsCopies")
class CountsCopies(Candidate):
    def count(self, votes, voter):
        return [*votes, voter]


@role("Voter")
class Voter(ReliableAgent):
    """Votes for whoever asks first, and stands by that."""

    async def handle_canvass(self, ctx, message):
        await ctx.reply(message, "vote", {"candidate": await self.choice(ctx, message.sender)})

    async def choice(self, ctx, asker):
        await ctx.remember("choice", chosen := await ctx.recall("choice", asker))
        return chosen


@role("VotesAgainAfterACrash")
class VotesAgainAfterACrash(Voter):
    chosen = None

    async def choice(self, ctx, asker):
        self.chosen = self.chosen or asker
        return self.chosen


@invariant("one_leader")
def one_leader(trace):
    trace.sent("canvass")
    claims = trace.find("agent_noted", leads=True)
    if len(leaders := {event.subject for event in claims}) > 1:
        raise Violation(*claims[::-1], expected="one leader", seen=" and ".join(sorted(leaders)))
