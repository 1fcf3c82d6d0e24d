"""Each payment is traced back through its delivery, order and escrow to a negotiation."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.lab.checks.check import Check, lacking
from town.lab.checks.plan import Plan

REFUSALS_MAX = 16
"""A buyer that this many sellers have turned down may give up, whoever else is in town."""


@dataclass(slots=True)
class _Deal:
    buyer: str
    seller: str
    subject: str
    by: str | None = None
    cents: int = 0
    agreed: bool = False


@dataclass(slots=True)
class _Order:
    buyer: str
    cents: int
    seller: str | None = None
    quantity: int = 0
    delivered: bool = False
    closed: bool = False


class Trading(Check):
    """The stages `negotiation` and `settlement`."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.buyers = plan.roles["buyer"]
        self.deals: dict[str, _Deal] = {}
        self.orders: dict[str, _Order] = {}
        self.agreements = 0
        self.bought: Counter[str] = Counter()
        self.sold: Counter[str] = Counter()
        self.refusals: defaultdict[str, set[str]] = defaultdict(set)
        self.last_price: dict[str, int] = {}
        self.spent: Counter[str] = Counter()
        self.broke: set[str] = set()

    def on_negotiation_started(self, event: Event) -> None:
        if event.subject in self.deals:
            self.fail("negotiation", event, "a new id for each negotiation", f"{event.subject} again")
        self.deals[event.subject] = _Deal(
            event.detail["buyer"], event.detail["seller"], event.detail["subject"]
        )

    def on_offer_made(self, event: Event) -> None:
        deal, by = self.deals[event.subject], event.detail["by"]
        if deal.agreed or by == deal.by or by not in (deal.buyer, deal.seller):
            self.fail("negotiation", event, "the two sides to offer in turn", f"{by} out of turn")
        deal.by, deal.cents = by, event.detail["cents"]

    on_counter_made = on_offer_made

    def on_offer_accepted(self, event: Event) -> None:
        deal, by, cents = self.deals[event.subject], event.detail["by"], event.detail["cents"]
        floor, cap = (
            self.plan.setting(deal.seller, "floor_cents", 0),
            self.plan.setting(deal.buyer, "cap_cents", math.inf),
        )
        if deal.agreed or {by, deal.by} != {deal.buyer, deal.seller} or cents != deal.cents:
            self.fail(
                "negotiation",
                event,
                "the other side's last offer to be accepted, once",
                f"{by} accept {cents}",
            )
        elif not floor <= cents <= cap:
            self.fail(
                "negotiation",
                event,
                "a price between the seller's floor and the buyer's cap",
                f"{cents} cents",
            )
        deal.agreed, self.last_price[deal.buyer] = True, cents
        self.agreements += 1
        self.saw("negotiation", event)

    def on_negotiation_abandoned(self, event: Event) -> None:
        deal = self.deals.pop(event.subject)
        if deal.by == deal.seller:
            self.refusals[deal.buyer].add(deal.seller)

    def got_quote_response(self, event: Event) -> None:
        buyer = event.detail["to"]
        if event.detail["body"]["stock"] < self.buyers[buyer]["quantity"]:
            self.refusals[buyer].add(event.detail["from"])

    def got_order_rejected(self, event: Event) -> None:
        self.refusals[event.detail["to"]].add(event.detail["from"])

    def on_escrow_held(self, event: Event) -> None:
        if event.detail["from"] in self.buyers:
            self.orders[event.subject] = _Order(event.detail["from"], event.detail["cents"])
            self.spent[event.detail["from"]] += event.detail["cents"]

    def sent_purchase_order(self, event: Event) -> None:
        body, buyer, seller = event.detail["body"], event.detail["from"], event.detail["to"]
        order = self.orders.get(body["order_id"])
        if buyer not in self.buyers or (order and order.seller):
            return
        deal, wanted = self.deals.get(body["negotiation_id"]), self.buyers[buyer]
        if buyer not in self.plan.liars and body["sku"] != wanted["sku"]:
            self.fail("settlement", event, f"an order for {excerpt(wanted['sku'])}", excerpt(body["sku"]))
        ordered = (buyer, seller, body["sku"], body["unit_cents"], body["quantity"])
        if not (deal and deal.agreed) or ordered != (
            deal.buyer,
            deal.seller,
            deal.subject,
            deal.cents,
            wanted["quantity"],
        ):
            if buyer not in self.plan.liars:
                self.fail(
                    "settlement",
                    event,
                    "one order for each agreement, on its terms",
                    f"{body['order_id']} without one",
                )
        elif order is None or (order.buyer, order.cents) != (buyer, deal.cents * body["quantity"]):
            self.fail(
                "settlement",
                event,
                f"{deal.cents * body['quantity']} cents in escrow",
                str(order.cents if order else "none"),
            )
        else:
            order.seller, order.quantity = seller, body["quantity"]
            del self.deals[body["negotiation_id"]]

    def sent_delivery(self, event: Event) -> None:
        seller, body = event.detail["from"], event.detail["body"]
        order = self.orders[body["order_id"]]
        if (
            seller == order.seller
            and seller not in self.plan.liars
            and body.get("quantity") != order.quantity
        ):
            expected = f"{seller} to deliver the {order.quantity} ordered"
            self.fail("settlement", event, expected, excerpt(body.get("quantity")))

    def got_delivery(self, event: Event) -> None:
        order = self.orders[event.detail["body"]["order_id"]]
        order.delivered |= (event.detail["from"], event.detail["to"]) == (order.seller, order.buyer)

    def on_escrow_released(self, event: Event) -> None:
        if (order := self.orders.get(event.subject)) is None:
            return
        seller, cents = event.detail["to"], event.detail["cents"]
        self.bought[order.buyer] += 1
        self.sold[seller] += order.quantity
        if order.closed or not order.delivered or (seller, cents) != (order.seller, order.cents):
            expected = f"{order.cents} cents to go to the seller, once, after delivery"
            self.fail(
                "settlement", event, expected, f"{cents} go to {seller}{' again' if order.closed else ''}"
            )
        elif self.bought[order.buyer] > (rounds := self.buyers[order.buyer]["rounds"]):
            self.fail(
                "settlement", event, f"{order.buyer} to buy {counted(rounds, 'time')}", "another purchase"
            )
        elif self.sold[seller] > self.plan.setting(seller, "stock", math.inf):
            self.fail(
                "settlement", event, f"{seller} to sell no more than its stock", f"{self.sold[seller]} sold"
            )
        order.closed = True
        self.saw("settlement", event)

    def on_escrow_refunded(self, event: Event) -> None:
        if order := self.orders.get(event.subject):
            if order.delivered:
                self.fail("settlement", event, "payment for what was delivered", f"a refund to {order.buyer}")
            self.spent[order.buyer] -= order.cents
            order.closed = True

    def on_payment_settled(self, event: Event) -> None:
        if event.detail["from"] in self.buyers:
            self.fail(
                "settlement",
                event,
                "buyers to pay through escrow",
                f"a direct payment by {event.detail['from']}",
            )

    def on_payment_rejected(self, event: Event) -> None:
        """It excuses a buyer only if the money really was short."""
        buyer = event.detail["from"]
        if buyer in self.buyers and event.detail.get("reason") == "insufficient funds":
            funds = self.plan.setting(buyer, "balance_cents", 0) - self.spent[buyer]
            if funds < self.last_price.get(buyer, 0) * self.buyers[buyer]["quantity"]:
                self.broke.add(buyer)

    def settlement(self) -> Stage:
        @cache
        def lowest_floor(sku: str, quantity: int) -> float:
            floors = (
                self.plan.setting(name, "floor_cents", 0)
                for name, config in self.plan.roles["seller"].items()
                if config["sku"] == sku and config["stock"] - self.sold[name] >= quantity
            )
            return min(floors, default=math.inf)

        short = [
            name for name in self.plan.honest("buyer") if self.bought[name] < self.buyers[name]["rounds"]
        ]
        unexcused = (
            name
            for name in short
            if name not in self.broke
            and len(self.refusals.get(name, ())) < REFUSALS_MAX
            and lowest_floor(self.buyers[name]["sku"], self.buyers[name]["quantity"])
            <= self.plan.setting(name, "cap_cents", 1e300)
        )
        stuck = (
            ref
            for ref, order in self.orders.items()
            if not order.closed and order.buyer not in self.plan.liars
        )
        note = f"{counted(self.bought.total(), 'order')} paid from escrow: once, on delivery, as agreed."
        note += f" {counted(len(short), 'buyer')} ran out of money or of willing sellers." if short else ""
        missing = lacking("Still in escrow", stuck) or lacking("Bought less than was on offer", unexcused)
        return self.stage(
            "settlement",
            note,
            missing=missing
            or ("" if self.bought else "Nothing was bought. Compare caps, floors, stock and balances."),
        )
