"""Sealed bids, one award, one payment."""

from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from protocol.records import Event, Stage
from town.base.text import counted
from town.lab.checks.check import Mark, lacking, not_in_all
from town.lab.checks.plan import Plan
from town.lab.checks.tenders import Tendering


class Auction(Tendering):
    STAGES: ClassVar[dict[str, Mark]] = dict.fromkeys(
        ("announced", "bidding", "award", "settlement", "delivery"), "progress"
    )
    ROLES = frozenset({"auctioneer", "bidder"})
    ISSUER, WAIT, HIGHEST_WINS, BID_STAGE, AWARD_STAGE = "auctioneer", "close_after", True, "bidding", "award"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.invited: defaultdict[str, set[str]] = defaultdict(set)
        self.offered: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def got_auction_open(self, event: Event) -> None:
        host, task_id = event.detail["from"], event.detail["body"]["task_id"]
        if task_id not in self.tenders:
            self.fail(
                "announced",
                event,
                "the auction to be announced before it opens",
                f"{task_id} open unannounced",
            )
        self.invited[host].add(event.detail["to"])
        self.saw("announced", event)

    def got_auction_bid(self, event: Event) -> None:
        bidder, cents = event.detail["from"], event.detail["body"]["cents"]
        if bidder not in self.plan.liars and cents > self.plan.setting(bidder, "valuation_cents", cents):
            self.fail("bidding", event, f"{bidder} to bid no more than its valuation", f"{cents} cents")
        if type(cents) is int and cents >= 0:
            self.offered[event.detail["to"]].setdefault(bidder, cents)

    def on_bid_placed(self, event: Event) -> None:
        bidder, cents = event.detail["bidder"], event.detail["cents"]
        if (tender := self.tenders.get(event.subject)) and self.offered[tender.issuer].get(bidder) != cents:
            self.fail(
                "bidding",
                event,
                "only bids that arrived in a signed message",
                f"{cents} cents entered for {bidder}",
            )
        super().on_bid_placed(event)

    def on_task_awarded(self, event: Event) -> None:
        if tender := self.tenders.get(event.subject):
            for bidder in self.offered[tender.issuer]:
                if bidder in self.plan.roles["bidder"] and bidder not in tender.bids:
                    self.fail(
                        "bidding", event, "every bid in by the close to count", f"that of {bidder} left out"
                    )
        super().on_task_awarded(event)

    def on_payment_settled(self, event: Event) -> None:
        payer, payee, cents = event.detail["from"], event.detail["to"], event.detail["cents"]
        if payer not in self.plan.roles["bidder"]:
            return
        tender = self.tenders.get(event.subject)
        if tender is None or (payer, payee, cents) != (tender.winner, tender.issuer, tender.cents):
            self.fail(
                "settlement",
                event,
                "only the winner to pay, at the awarded price",
                f"{payer} pay {payee} {cents} cents",
            )
        elif tender.paid:
            self.fail(
                "settlement", event, "exactly one payment", f"{payer} pay again", "Remember what is paid."
            )
        else:
            tender.paid = True
            self.saw("settlement", event)

    def got_item_delivery(self, event: Event) -> None:
        tender = self.tenders[event.detail["body"]["task_id"]]
        if not tender.paid or event.detail["to"] != tender.winner:
            self.fail(
                "delivery",
                event,
                "the item to go to the winner, after payment",
                f"it go to {event.detail['to']}",
            )
        tender.delivered = True
        self.saw("delivery", event)

    def conclude(self) -> Iterator[Stage]:
        bidders, tenders = self.plan.honest("bidder"), self.tenders
        hosts = self.plan.roles["auctioneer"]
        uninvited = lacking(
            "Never heard of the auction", not_in_all(bidders, [self.invited[host] for host in hosts])
        )
        yield self.stage(
            "announced", f"{counted(len(bidders), 'bidder')} heard of the auction.", missing=uninvited
        )
        placed = counted(sum(len(tender.bids) for tender in tenders.values()), "signed bid")
        silent = lacking("No bid arrived from", not_in_all(bidders, [self.offered[host] for host in hosts]))
        yield self.stage(
            "bidding", f"{placed} counted; {counted(self.late, 'late bid')} rejected.", missing=silent
        )
        won = "; ".join(
            f"{tender.winner} won at {tender.cents} cents" for tender in list(tenders.values())[:3]
        )
        unawarded = lacking("Never awarded", (task for task in tenders if not tenders[task].winner))
        yield self.stage("award", f"The highest bid in time won: {won}.", missing=unawarded)
        unpaid = lacking("Never paid for", (task for task in tenders if not tenders[task].paid))
        yield self.stage(
            "settlement", "The winner paid exactly once, and no loser paid.", missing=self.with_cause(unpaid)
        )
        undelivered = lacking("Never delivered", (task for task in tenders if not tenders[task].delivered))
        yield self.stage("delivery", "The item reached the winner after payment.", missing=undelivered)
