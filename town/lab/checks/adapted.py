"""The checks of a scenario that was adapted from a legacy file."""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from protocol.records import Event, Stage
from town.base.text import counted
from town.evidence import verdicts
from town.lab.checks.check import Check, Mark, lacking
from town.lab.checks.plan import Plan


class Adapted(Check):
    """A legacy file ran as Town's reference flow, so only that flow is judged."""

    STAGES: ClassVar[dict[str, Mark]] = {
        "original_scenario": "coverage",
        "population_active": "progress",
        "discovery": "progress",
        "messages_flowed": "progress",
        "task_completed": "progress",
    }

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.published: set[str] = set()
        self.listed: set[str] = set()
        self.messages: Counter[str] = Counter()

    def on_card_unverified(self, event: Event) -> None:
        self.published.add(event.subject)
        self.saw("population_active", event)

    def on_card_registered(self, event: Event) -> None:
        self.on_card_unverified(event)
        self.listed.add(event.subject)

    def on_message_sent(self, event: Event) -> None:
        self.messages["sent"] += 1
        if event.detail["to"] in self.listed:
            self.saw("discovery", event)

    def on_message_delivered(self, event: Event) -> None:
        self.messages["delivered"] += 1
        self.saw("messages_flowed", event)

    def conclude(self) -> Iterator[Stage]:
        yield verdicts.not_tested(
            "original_scenario",
            "Its own agents, plugins and validators did not run; Town's reference flow did.",
        )
        idle = lacking(
            "Published no card", (name for name in self.plan.configs if name not in self.published)
        )
        yield self.stage(
            "population_active",
            f"All {counted(len(self.plan.configs), 'agent')} published a card.",
            missing=idle,
        )
        yield self.stage("discovery", "Agents wrote to peers that the index lists.")
        yield self.stage(
            "messages_flowed",
            f"{self.messages['delivered']:,} of {self.messages['sent']:,} messages arrived.",
        )
        yield self.stage("task_completed", "")

    def condense(self, stages: list[Stage]) -> list[Stage]:
        """Replace the stages of the flow's own checks by one, `task_completed`: the worst of them."""
        own, flow = (
            stages[: len(self.STAGES)],
            [s for s in stages[len(self.STAGES) :] if s.status != "not_tested"],
        )
        if flow:
            worst = min(
                flow, key=lambda stage: ("failed", "not_enough_evidence", "passed").index(stage.status)
            )
            note = f"{worst.name}: {worst.note}"
            if worst.status == "passed":
                note = f"The reference flow passed its checks: {', '.join(stage.name for stage in flow)}."
            own[-1] = Stage("task_completed", worst.status, worst.evidence, note)
        return own
