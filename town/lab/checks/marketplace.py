"""Trading, and around it discovery, duplicates, reputation and memory."""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

from protocol.records import Event, Stage
from town.base.text import counted
from town.lab.checks.check import Mark, lacking
from town.lab.checks.plan import Plan
from town.lab.checks.trading import Trading


class Marketplace(Trading):
    STAGES: ClassVar[dict[str, Mark]] = {
        "discovery": "progress",
        "negotiation": "progress",
        "settlement": "progress",
        "duplicate_recognized": "safety",
        "reputation": "progress",
        "memory_reuse": "progress",
    }
    ROLES = frozenset({"buyer", "seller"})

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.listed: set[str] = set()
        self.shoppers: set[str] = set()
        self.duplicated: Counter[str] = Counter()
        self.receipts: dict[str, tuple[str, str, object]] = {}
        self.scores: dict[str, float] = {}
        self.ratings: Counter[str] = Counter()
        self.due_back: dict[str, str] = {}
        self.returns = 0

    def on_card_registered(self, event: Event) -> None:
        self.listed.add(event.subject)

    def sent_quote_request(self, event: Event) -> None:
        buyer, seller = event.detail["from"], event.detail["to"]
        if seller not in self.listed:
            self.fail("discovery", event, "requests only to sellers in the index", f"{buyer} ask {seller}")
        if buyer in self.due_back:
            self.fail("memory_reuse", event, f"{buyer} to return to {self.due_back[buyer]}", "it shop again")
        self.shoppers.add(buyer)
        self.saw("discovery", event)

    def on_negotiation_started(self, event: Event) -> None:
        super().on_negotiation_started(event)
        buyer, seller = event.detail["buyer"], event.detail["seller"]
        if (remembered := self.due_back.pop(buyer, None)) == seller:
            self.returns += 1
            self.saw("memory_reuse", event)
        elif remembered:
            self.fail("memory_reuse", event, f"{buyer} to return to {remembered}", f"it go to {seller}")

    def on_escrow_released(self, event: Event) -> None:
        if (order := self.orders.get(event.subject)) and order.closed:
            self._repeated(event)
        super().on_escrow_released(event)
        if order and self.bought[order.buyer] < self.buyers[order.buyer]["rounds"]:
            self.due_back[order.buyer] = event.detail["to"]

    def on_payment_rejected(self, event: Event) -> None:
        super().on_payment_rejected(event)
        if event.subject in self.orders:
            self._repeated(event)

    def _repeated(self, event: Event) -> None:
        seen = f"a second attempt on {event.subject}"
        self.fail(
            "duplicate_recognized", event, "each order to move money once", seen, "Remember what is handled."
        )

    def on_message_duplicated(self, event: Event) -> None:
        self.duplicated[event.subject] = 0

    def on_message_delivered(self, event: Event) -> None:
        if event.subject in self.duplicated:
            self.duplicated[event.subject] += 1
            if self.duplicated[event.subject] > 1:
                self.saw("duplicate_recognized", event)

    def on_receipt_attested(self, event: Event) -> None:
        self.receipts[event.detail["receipt_id"]] = (
            event.detail["observer"],
            event.subject,
            event.detail["value"],
        )

    def on_reputation_updated(self, event: Event) -> None:
        observer, outcome, score = event.detail["observer"], event.detail["outcome"], event.detail["score"]
        before, step = self.scores.get(event.subject), 1 if outcome == "good" else -1
        self.scores[event.subject] = score
        self.ratings[observer] += 1
        if self.receipts.pop(event.detail["receipt_id"], None) != (observer, event.subject, outcome):
            self.fail(
                "reputation", event, "an unused receipt from the same observer, with the same outcome", "none"
            )
        elif observer in self.buyers and self.ratings[observer] > self.bought[observer]:
            self.fail("reputation", event, "one rating for each purchase", f"another from {observer}")
        elif self.plan.profile["layers"]["trust"] == "reputation.v1":
            if score != (before or 0) + step:
                self.fail("reputation", event, f"the score {(before or 0) + step}", str(score))
        elif before is not None and (score - before) * step < 0:
            self.fail(
                "reputation",
                event,
                f"a {outcome} outcome not to move the score the other way",
                f"{before} become {score}",
            )
        self.saw("reputation", event)

    def conclude(self) -> Iterator[Stage]:
        buyers = self.plan.honest("buyer")
        unlisted = lacking(
            "Not in the index", (name for name in self.plan.roles["seller"] if name not in self.listed)
        )
        idle = lacking("Found no seller", (name for name in buyers if name not in self.shoppers))
        yield self.stage(
            "discovery",
            f"{counted(len(buyers), 'buyer')} found sellers through the index.",
            missing=unlisted or idle,
        )
        yield self.stage(
            "negotiation",
            f"{counted(self.agreements, 'price')} agreed by offers in turn, within both sides' limits.",
        )
        yield self.settlement()
        repeats = sum(copies > 1 for copies in self.duplicated.values())
        note = f"{counted(repeats, 'message')} arrived twice, and nothing was paid twice."
        yield self.stage(
            "duplicate_recognized",
            note,
            untested="" if repeats else "No message was delivered twice by a fault.",
        )
        unrated = lacking(
            "Did not rate a purchase", (name for name in buyers if self.ratings[name] < self.bought[name])
        )
        yield self.stage(
            "reputation",
            f"{counted(self.ratings.total(), 'score')} followed from a matching receipt.",
            missing=unrated,
        )
        once = all(config["rounds"] == 1 for config in self.buyers.values())
        yield self.stage(
            "memory_reuse",
            f"{counted(self.returns, 'later round')} began at the remembered seller, with no new search.",
            missing=lacking("Began no next round", (name for name in buyers if name in self.due_back)),
            untested="No buyer has a second round." if once else "",
        )
