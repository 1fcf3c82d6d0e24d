"""No commit without a majority, and never two values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from protocol.records import Event, Stage
from town.base.text import counted
from town.lab.checks.check import Mark, lacking
from town.lab.checks.plan import Plan, canonical
from town.lab.checks.standing import FaultWatch


class Consensus(FaultWatch):
    STAGES: ClassVar[dict[str, Mark]] = dict.fromkeys(
        ("quorum_commit", "agreement", "fault_recovered"), "progress"
    )
    ROLES = frozenset({"proposer", "acceptor"})

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.acceptors = plan.roles["acceptor"]
        self.acks: defaultdict[bytes, set[str]] = defaultdict(set)
        self.chosen: str | None = None
        self.learned: set[str] = set()
        self.last_learned_at = 0.0

    def got_prepare_ack(self, event: Event) -> None:
        body = event.detail["body"]
        if event.detail["from"] in self.acceptors:
            self.acks[canonical([event.detail["to"], body["ballot"], body["value"]])].add(
                event.detail["from"]
            )

    def sent_commit(self, event: Event) -> None:
        body = event.detail["body"]
        acks = len(self.acks[canonical([event.detail["from"], body["ballot"], body["value"]])])
        if 2 * acks <= len(self.acceptors):
            expected = (
                f"acknowledgements from {len(self.acceptors) // 2 + 1} of {len(self.acceptors)} acceptors"
            )
            self.fail(
                "quorum_commit",
                event,
                expected,
                f"a commit on {acks}",
                "Count each acceptor once, for one ballot and value.",
            )
        self.saw("quorum_commit", event)

    def got_commit(self, event: Event) -> None:
        value = canonical(event.detail["body"]["value"]).decode()
        if self.chosen is None:
            self.chosen = value
            if all(
                canonical(config["value"]).decode() != value
                for config in self.plan.roles["proposer"].values()
            ):
                self.fail("agreement", event, "a value that was proposed", value[:80])
        elif value != self.chosen:
            self.fail(
                "agreement",
                event,
                f"every commit to carry {self.chosen[:80]}",
                f"{value[:80]} reach {event.detail['to']}",
            )
        if event.detail["to"] not in self.learned:
            self.learned.add(event.detail["to"])
            self.last_learned_at = event.at
        self.saw("agreement", event)

    def conclude(self) -> Iterator[Stage]:
        yield self.stage(
            "quorum_commit", f"No commit left before a majority of {len(self.acceptors)} had acknowledged it."
        )
        behind = lacking(
            "Never got the commit",
            (name for name in self.plan.honest("acceptor") if name not in self.learned),
        )
        yield self.stage(
            "agreement", f"Every acceptor got the same commit, {(self.chosen or '')[:80]}.", missing=behind
        )
        if self.chosen is not None:
            self.evidence["fault_recovered"] = list(self.fired.values())
        note = (
            f"Despite {counted(len(self.fired), 'fault')}, all had the commit by {self.last_learned_at:g} s."
        )
        yield self.stage(
            "fault_recovered", note, missing=behind, untested="" if self.fired else "No fault fired."
        )
