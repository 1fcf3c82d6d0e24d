"""What auctions and procurement share: the best bid that came in time must win."""

from dataclasses import dataclass, field
from typing import ClassVar

from protocol.records import Event, Json
from town.lab.checks.check import Check, lacking
from town.lab.checks.plan import Plan


@dataclass(slots=True)
class Tender:
    issuer: str
    spec: Json
    announced_at: float
    bids: dict[str, int] = field(default_factory=dict)
    winner: str | None = None
    cents: int = 0
    delivered: bool = False
    paid: bool = False


class Tendering(Check):
    ISSUER: ClassVar[str]
    WAIT: ClassVar[str]
    """The issuer's setting that says how long bidding stays open."""
    HIGHEST_WINS: ClassVar[bool]
    BID_STAGE: ClassVar[str]
    AWARD_STAGE: ClassVar[str]

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.tenders: dict[str, Tender] = {}
        self.late = 0
        self.broke: dict[str, None] = {}

    def on_payment_rejected(self, event: Event) -> None:
        if event.detail.get("reason") == "insufficient funds":
            self.broke[event.detail["from"]] = None

    def with_cause(self, missing: str) -> str:
        """Agents start with no money unless the scenario gives them some, which is easily forgotten."""
        return missing and f"{missing} {lacking('Short of money (see balance_cents)', self.broke)}".strip()

    def on_task_announced(self, event: Event) -> None:
        if event.detail["issuer"] in self.plan.roles[self.ISSUER]:
            self.tenders[event.subject] = Tender(event.detail["issuer"], event.detail["spec"], event.at)

    def on_bid_placed(self, event: Event) -> None:
        if tender := self.tenders.get(event.subject):
            bidder = event.detail["bidder"]
            if tender.winner or bidder in tender.bids:
                seen = f"a {'late' if tender.winner else 'second'} bid from {bidder} placed"
                self.fail(self.BID_STAGE, event, "one bid each, before the award", seen)
            tender.bids[bidder] = event.detail["cents"]
            self.saw(self.BID_STAGE, event)

    def on_bid_rejected(self, event: Event) -> None:
        if (tender := self.tenders.get(event.subject)) and event.detail["bidder"] not in tender.bids:
            self.late += 1
            if not tender.winner:
                self.fail(
                    self.BID_STAGE,
                    event,
                    "a first bid in time to count",
                    f"that of {event.detail['bidder']} rejected",
                )

    def on_task_awarded(self, event: Event) -> None:
        if (tender := self.tenders.get(event.subject)) is None:
            return
        winner, cents = event.detail["winner"], event.detail["cents"]
        best = (max if self.HIGHEST_WINS else min)(tender.bids.values(), default=None)
        closes_at = tender.announced_at + self.plan.setting(tender.issuer, self.WAIT, 0)
        if tender.winner or event.at < closes_at - 1e-5:
            self.fail(
                self.AWARD_STAGE,
                event,
                f"one award, no sooner than {closes_at:g} s",
                f"one at {event.at:g} s",
            )
        elif best is None or tender.bids.get(winner) != best:
            self.fail(self.AWARD_STAGE, event, f"the best bid, {best} cents, to win", f"{winner} win")
        elif cents > best if self.HIGHEST_WINS else cents < best:
            self.fail(
                self.AWARD_STAGE, event, f"a price no worse for {winner} than its bid of {best}", str(cents)
            )
        tender.winner, tender.cents = winner, cents
        self.saw(self.AWARD_STAGE, event)
