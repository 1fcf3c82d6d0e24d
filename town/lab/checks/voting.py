"""The result must be what the ballots that arrived add up to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from protocol.records import Event, Json, Stage
from town.base.text import counted, excerpt
from town.lab.checks.check import Check, Mark, lacking, not_in_all
from town.lab.checks.plan import Plan


@dataclass(slots=True)
class _Poll:
    heard: set[str] = field(default_factory=set)
    counted: dict[str, str] = field(default_factory=dict)
    told: set[str] = field(default_factory=set)
    opened_at: float | None = None
    result: Json | None = None


class Voting(Check):
    STAGES: ClassVar[dict[str, Mark]] = {
        "ballots": "progress",
        "one_agent_one_vote": "safety",
        "tally": "progress",
        "result_broadcast": "progress",
    }
    ROLES = frozenset({"ballot_box", "voter"})

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.polls = {name: _Poll() for name in plan.roles["ballot_box"]}
        self.voters = plan.roles["voter"]
        self.repeats = 0

    def sent_vote_open(self, event: Event) -> None:
        if (poll := self.polls[event.detail["from"]]).opened_at is None:
            poll.opened_at = event.at

    def sent_ballot(self, event: Event) -> None:
        voter, choice = event.detail["from"], event.detail["body"]["choice"]
        if voter not in self.plan.liars and choice != (due := self.plan.setting(voter, "choice", choice)):
            fix = "A voter casts the choice in its config, unless a byzantine fault names it."
            self.fail("ballots", event, f"{voter} to vote for {excerpt(due)}", excerpt(choice), fix)

    def got_ballot(self, event: Event) -> None:
        voter, box, choice = event.detail["from"], event.detail["to"], event.detail["body"]["choice"]
        poll = self.polls[box]
        if voter not in self.plan.liars and choice != self.plan.setting(voter, "choice", choice):
            self.fail(
                "ballots",
                event,
                f"the ballot of {voter} to arrive as cast",
                excerpt(choice),
                "The auth layer must refuse a changed message.",
            )
        poll.heard.add(voter)
        self.saw("ballots", event)
        if poll.result is None and choice in self.plan.configs[box]["choices"]:
            self.repeats += voter in poll.counted
            poll.counted.setdefault(voter, choice)

    def sent_vote_result(self, event: Event) -> None:
        poll, body = self.polls[event.detail["from"]], event.detail["body"]
        if poll.result is not None:
            return
        due, tally = Counter(poll.counted.values()), Counter(dict(body["tally"]))
        if tally.total() > len(poll.counted):
            seen = f"{tally.total()} counted"
            self.fail(
                "one_agent_one_vote",
                event,
                f"at most {counted(len(poll.counted), 'vote')}",
                seen,
                "Count each voter once.",
            )
        closes_at = (poll.opened_at or 0) + self.plan.setting(event.detail["from"], "close_after", 0)
        # Faults can withhold a liar's opening, and no vote is lost if everyone's is in.
        waiting = event.detail["from"] not in self.plan.liars and len(poll.counted) < len(self.voters)
        if waiting and event.at < closes_at - 1e-5:
            self.fail(
                "tally", event, f"no result before the close at {closes_at:g} s", f"one at {event.at:g} s"
            )
        elif tally != due:
            self.fail("tally", event, excerpt(due), excerpt(tally))
        elif due[body["winner"]] < max(due.values(), default=1):
            self.fail("tally", event, "the choice with the most votes to win", excerpt(body["winner"]))
        poll.result = body
        self.saw("one_agent_one_vote", event)
        self.saw("tally", event)

    def got_vote_result(self, event: Event) -> None:
        poll, voter = self.polls[event.detail["from"]], event.detail["to"]
        if event.detail["body"] != poll.result:
            self.fail("result_broadcast", event, "one result for all", f"another reach {voter}")
        poll.told.add(voter)
        self.saw("result_broadcast", event)

    def conclude(self) -> Iterator[Stage]:
        voters, polls = self.plan.honest("voter"), self.polls.values()
        unheard = lacking("No ballot arrived from", not_in_all(voters, [poll.heard for poll in polls]))
        yield self.stage(
            "ballots", f"The ballots of {counted(len(voters), 'voter')} arrived as cast.", missing=unheard
        )
        yield self.stage(
            "one_agent_one_vote",
            f"No voter was counted twice; {counted(self.repeats, 'repeated ballot')} left out.",
        )
        still_open = lacking(
            "Gave no result", (name for name, poll in self.polls.items() if poll.result is None)
        )
        result = next((poll.result["tally"] for poll in polls if poll.result), None)
        yield self.stage(
            "tally",
            f"The result is the count of first ballots in by the close: {excerpt(result)}.",
            missing=still_open,
        )
        untold = lacking("Never got the result", not_in_all(voters, [poll.told for poll in polls]))
        yield self.stage("result_broadcast", "Every voter got the same result.", missing=untold)
