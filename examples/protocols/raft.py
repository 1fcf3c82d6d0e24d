"""Raft's elections and log replication. `bug` plants one mistake.

town explore examples/protocols/raft.yaml --set bug=figure_8
"""

from typing import Literal

from msgspec import Struct

from town import Agent
from town.lab import Violation, invariant, measure, role

Bug = Literal[
    "none",
    "figure_8",  # A leader commits an entry of an earlier term by counting its replicas.
    "counts_copies",  # A candidate counts a vote each time that it arrives.
    "longest_log",  # A voter compares logs by length, and not first by their last term.
    "forgets_vote",  # A node's vote is not on its disk.
    "stale_votes",  # A candidate counts votes that were cast in an earlier term.
    "always_truncates",  # A follower cuts its log after each append, conflict or none.
    "commits_unchecked",  # A follower commits entries that it has not compared with the leader's.
    "skips_term_check",  # A follower checks that the entry before an append exists, but not its term.
    "stale_replies",  # A leader counts replies to appends of its earlier terms.
    "votes_again",  # A node clears its vote whenever it hears from a leader, even in the same term.
    "obeys_old_leader",  # A follower takes appends from a leader of an earlier term.
    "matches_whole_log",  # A follower claims that all its log matches, not only what was compared.
]


@role("raft")
class Raft(Agent):
    class Config(Struct):
        bug: Bug = "none"
        timeout: float = 1.0
        heartbeat: float = 0.5
        commands: int = 2
        """How many each leader is given, one a heartbeat."""

    def __init__(self):
        self.disk = None
        self.state, self.heard, self.committed = "follower", True, 0

    async def on_start(self, ctx):
        await ctx.register(["raft"])
        self.heard = False
        await self.wait_for_leader(ctx)

    async def on_message(self, ctx, message):
        await self.load(ctx)
        if message.body["term"] > self.term:
            self.term, self.voted_for, self.state = message.body["term"], None, "follower"
        await super().on_message(ctx, message)
        await self.save(ctx)

    async def on_timer(self, ctx, timer, data):
        await self.load(ctx)
        await super().on_timer(ctx, timer, data)
        await self.save(ctx)

    async def load(self, ctx):
        if self.disk is None:
            self.bug = ctx.config["bug"]
            self.peers = [name for name in await ctx.find("raft") if name != ctx.name]
            self.majority = (len(self.peers) + 1) // 2 + 1
            self.disk = await ctx.recall("disk", [0, None, []])
            self.term, self.voted_for, self.log = self.disk

    async def save(self, ctx):
        disk = [self.term, None if self.bug == "forgets_vote" else self.voted_for, self.log]
        if disk != self.disk:
            await ctx.remember("disk", disk)
            self.disk = disk

    def term_at(self, length):
        return self.log[length - 1][0] if length else 0

    # Elections

    async def wait_for_leader(self, ctx):
        await ctx.after(round(ctx.config["timeout"] * ctx.random.uniform(1, 2), 3), "election")

    async def timer_election(self, ctx, _):
        if self.state != "leader" and not self.heard:
            self.term, self.voted_for, self.state, self.votes = self.term + 1, ctx.name, "candidate", []
            ask = {"term": self.term, "last_term": self.term_at(len(self.log)), "length": len(self.log)}
            for peer in self.peers:
                await ctx.send(peer, "request_vote", ask)
            await self.count_vote(ctx, ctx.name)
        self.heard = False
        await self.wait_for_leader(ctx)

    async def handle_request_vote(self, ctx, message):
        ask = message.body
        up_to_date = (ask["last_term"], ask["length"]) >= (self.term_at(len(self.log)), len(self.log))
        if self.bug == "longest_log":
            up_to_date = ask["length"] >= len(self.log)
        if ask["term"] == self.term and self.voted_for in (None, message.sender) and up_to_date:
            self.voted_for, self.heard = message.sender, True
            await ctx.send(message.sender, "vote", {"term": self.term})

    async def handle_vote(self, ctx, message):
        if self.state == "candidate" and (message.body["term"] == self.term or self.bug == "stale_votes"):
            await self.count_vote(ctx, message.sender)

    async def count_vote(self, ctx, voter):
        if voter not in self.votes or self.bug == "counts_copies":
            self.votes.append(voter)
        if len(self.votes) >= self.majority:
            self.state, self.proposed = "leader", 0
            self.matched, self.next = dict.fromkeys(self.peers, 0), dict.fromkeys(self.peers, len(self.log))
            await ctx.note(leads=self.term, log=self.log)
            await self.timer_heartbeat(ctx, self.term)

    # Replication

    async def timer_heartbeat(self, ctx, term):
        if self.state != "leader" or term != self.term:
            return
        if self.proposed < ctx.config["commands"]:
            self.proposed += 1
            self.log = [*self.log, [term, f"{ctx.name}/{term}/{self.proposed}"]]
        for peer in self.peers:
            await self.replicate(ctx, peer)
        await ctx.after(ctx.config["heartbeat"], "heartbeat", term)

    async def replicate(self, ctx, peer):
        after = self.next[peer]
        append = {"term": self.term, "after": after, "after_term": self.term_at(after)}
        await ctx.send(
            peer, "append", append | {"entries": self.log[after : after + 1], "commit": self.committed}
        )

    async def handle_append(self, ctx, message):
        append = message.body
        after, entries = append["after"], append["entries"]
        end, fits = after + len(entries), False
        if append["term"] == self.term or (self.bug == "obeys_old_leader" and self.state == "follower"):
            self.state, self.heard = "follower", True
            if self.bug == "votes_again":
                self.voted_for = None
            fits = after <= len(self.log) and (
                self.term_at(after) == append["after_term"] or self.bug == "skips_term_check"
            )
        if fits:
            if self.log[after:end] != entries or self.bug == "always_truncates":
                self.log = self.log[:after] + entries
            checked = len(self.log) if self.bug == "commits_unchecked" else end
            await self.commit(ctx, min(append["commit"], checked))
        if self.bug == "matches_whole_log":
            end = len(self.log)
        answer = {"term": self.term, "asked_in": append["term"], "fits": fits}
        await ctx.send(message.sender, "appended", answer | {"agreed": end if fits else self.committed})

    async def handle_appended(self, ctx, message):
        answer, peer = message.body, message.sender
        if self.state != "leader" or (answer["asked_in"] != self.term and self.bug != "stale_replies"):
            return
        self.next[peer] = max(self.matched[peer], min(answer["agreed"], len(self.log)))
        if not answer["fits"]:
            return
        self.matched[peer] = self.next[peer]
        held = sorted([len(self.log), *self.matched.values()])[-self.majority]
        if self.term_at(held) == self.term or self.bug == "figure_8":
            await self.commit(ctx, held)

    async def commit(self, ctx, length):
        for index in range(self.committed, length):
            await ctx.note(commits=index, entry=self.log[index], term=self.term)
        self.committed = max(self.committed, length)


def notes(trace, key):
    return [note for note in trace.find("agent_noted") if key in note.detail]


@invariant("one_leader_a_term", reads=["agent_noted"])
def one_leader_a_term(trace):
    first = {}
    for note in notes(trace, "leads"):
        if (rival := first.setdefault(note.detail["leads"], note)).observer != note.observer:
            seen = f"{rival.observer} and {note.observer} in term {note.detail['leads']}"
            raise Violation(note, rival, expected="one leader a term", seen=seen)


@invariant("commits_last", reads=["agent_noted"])
def commits_last(trace):
    """No node commits another entry in a committed one's place, and no later leader lacks it."""
    committed = {}
    for note in trace.find("agent_noted"):
        if "commits" in note.detail:
            index = note.detail["commits"]
            held = {index: note.detail["entry"]}
            due = {index: committed.setdefault(index, note)}
        else:
            held = dict(enumerate(note.detail["log"]))
            due = {index: it for index, it in committed.items() if it.detail["term"] < note.detail["leads"]}
        for index, commit in due.items():
            if held.get(index) != commit.detail["entry"]:
                expected = f"{note.observer} to hold the committed entry {commit.detail['entry'][1]}"
                raise Violation(note, commit, expected=expected, seen=held.get(index, [0, "none"])[1])


@invariant("everyone_commits", mark="progress", reads=["agent_noted"])
def everyone_commits(trace):
    for node in trace.agents("raft"):
        if not trace.find("agent_noted", observer=node, commits=0):
            raise Violation(expected="every node to commit", seen=f"nothing from {node}")


@measure("time_to_elect", unit="s", reads=["agent_noted"])
def time_to_elect(trace):
    return next((note.at for note in notes(trace, "leads")), None)
