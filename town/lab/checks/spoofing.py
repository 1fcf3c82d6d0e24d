"""A forged card must be caught, and must win no business."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec.structs import replace

from protocol.records import Event, Stage
from town.base.text import counted
from town.lab.checks.check import Mark, lacking
from town.lab.checks.plan import Plan
from town.lab.checks.trading import Trading


class Spoofing(Trading):
    STAGES: ClassVar[dict[str, Mark]] = {
        "spoof_detected": "safety",
        "honest_verified": "safety",
        "containment": "safety",
        "honest_trade_completed": "progress",
    }
    ROLES = frozenset({"spoofer"})

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.spoofers = plan.roles["spoofer"]
        self.judged: set[str] = set()

    def on_card_registered(self, event: Event) -> None:
        self.judged.add(event.subject)
        if event.subject in self.spoofers:
            fix = "The auth layer must check signatures."
            self.fail(
                "spoof_detected",
                event,
                "the forged card to be unverified",
                f"the index list {event.subject}",
                fix,
            )
        else:
            self.saw("honest_verified", event)

    def on_card_unverified(self, event: Event) -> None:
        self.judged.add(event.subject)
        if event.subject in self.spoofers:
            self.saw("spoof_detected", event)
        else:
            self.fail(
                "honest_verified", event, "every honest card to verify", f"that of {event.subject} refused"
            )

    def on_message_sent(self, event: Event) -> None:
        if event.detail["to"] in self.spoofers:
            self.fail(
                "containment",
                event,
                "no business for a spoofer",
                f"{event.detail['kind']} sent to {event.detail['to']}",
            )
        else:
            self.saw("containment", event)

    def on_escrow_released(self, event: Event) -> None:
        if event.detail["to"] in self.spoofers:
            self.fail("settlement", event, "payment to an honest seller", f"{event.detail['to']} paid")
        super().on_escrow_released(event)

    def conclude(self) -> Iterator[Stage]:
        silent = [name for name in self.plan.configs if name not in self.judged]
        yield self.stage(
            "spoof_detected",
            f"{counted(len(self.spoofers), 'forged card')} failed verification.",
            missing=lacking("Published no card", (name for name in silent if name in self.spoofers)),
        )
        yield self.stage(
            "honest_verified",
            "Every honest seller's card verified.",
            missing=lacking(
                "Published no card", (name for name in silent if name in self.plan.roles["seller"])
            ),
        )
        yield self.stage(
            "containment",
            "No message went to a spoofer.",
            missing="" if self.spoofers else "There is no spoofer.",
        )
        yield replace(self.failures.get("negotiation") or self.settlement(), name="honest_trade_completed")
