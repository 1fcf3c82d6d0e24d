"""Parts are bought by tender and paid on delivery; the product ships only when all are in."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from protocol.records import Event, Stage
from town.base.text import counted, excerpt
from town.lab.checks.check import Mark, lacking
from town.lab.checks.plan import Plan
from town.lab.checks.tenders import Tendering


@dataclass(slots=True)
class _Order:
    customer: str
    maker: str
    parts: Counter[str] = field(default_factory=Counter)
    shipped: bool = False
    delivered: bool = False


class SupplyChain(Tendering):
    STAGES: ClassVar[dict[str, Mark]] = dict.fromkeys(
        ("procurement", "milestones", "assembly_order", "customer_settled"), "progress"
    )
    ROLES = frozenset({"customer", "manufacturer", "supplier"})
    ISSUER, WAIT, HIGHEST_WINS, BID_STAGE, AWARD_STAGE = (
        "manufacturer",
        "bid_wait",
        False,
        "procurement",
        "procurement",
    )

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.orders: dict[str, _Order] = {}
        self.settled: set[str] = set()

    def sent_order(self, event: Event) -> None:
        self.orders.setdefault(
            event.detail["body"]["order_id"], _Order(event.detail["from"], event.detail["to"])
        )

    def sent_part_delivery(self, event: Event) -> None:
        supplier, body = event.detail["from"], event.detail["body"]
        ordered = self.tenders[body["task_id"]].spec["component"]
        if supplier not in self.plan.liars and body.get("component") != ordered:
            expected = f"{supplier} to deliver {excerpt(ordered)}"
            self.fail("milestones", event, expected, excerpt(body.get("component")))

    def got_part_delivery(self, event: Event) -> None:
        tender = self.tenders[event.detail["body"]["task_id"]]
        if not tender.delivered and (event.detail["from"], event.detail["to"]) == (
            tender.winner,
            tender.issuer,
        ):
            tender.delivered = True
            self.orders[tender.spec["order_id"]].parts[tender.spec["component"]] += 1

    def sent_product_delivery(self, event: Event) -> None:
        order = self.orders[event.detail["body"]["order_id"]]
        if absent := Counter[str](self.plan.configs[order.maker]["components"]) - order.parts:
            self.fail(
                "assembly_order",
                event,
                "every part to be in before the product ships",
                f"it ship without {', '.join(absent)}",
            )
        order.shipped = True
        self.saw("assembly_order", event)

    def got_product_delivery(self, event: Event) -> None:
        order = self.orders[event.detail["body"]["order_id"]]
        order.delivered |= (event.detail["from"], event.detail["to"]) == (order.maker, order.customer)

    def on_escrow_released(self, event: Event) -> None:
        payer, payee, cents = event.detail["from"], event.detail["to"], event.detail["cents"]
        seen = f"{payer} pay {payee} {cents} cents for {event.subject}"
        if payer in self.plan.roles["manufacturer"]:
            tender = self.tenders.get(event.subject)
            if (
                tender is None
                or tender.paid
                or not tender.delivered
                or (payee, cents) != (tender.winner, tender.cents)
            ):
                self.fail("milestones", event, "each part to be paid once, after delivery, as awarded", seen)
            else:
                tender.paid = True
                self.saw("milestones", event)
        elif payer in self.plan.roles["customer"]:
            order, price = self.orders.get(event.subject), self.plan.setting(payer, "price_cents", cents)
            if (
                order is None
                or payer in self.settled
                or not order.delivered
                or (payee, cents) != (order.maker, price)
            ):
                self.fail("customer_settled", event, f"one payment of {price} cents, after delivery", seen)
            self.settled.add(payer)
            self.saw("customer_settled", event)

    def on_escrow_refunded(self, event: Event) -> None:
        for stage, owed in (("milestones", self.tenders), ("customer_settled", self.orders)):
            if event.subject in owed and owed[event.subject].delivered:
                self.fail(stage, event, "payment for what was delivered", f"a refund to {event.detail['to']}")

    def on_payment_settled(self, event: Event) -> None:
        for role, stage in (("manufacturer", "milestones"), ("customer", "customer_settled")):
            if event.detail["from"] in self.plan.roles[role]:
                self.fail(
                    stage, event, "payment through escrow", f"a direct payment by {event.detail['from']}"
                )

    def conclude(self) -> Iterator[Stage]:
        tenders, parts = self.tenders, counted(len(self.tenders), "part")
        unawarded = lacking("Never awarded", (task for task in tenders if not tenders[task].winner))
        yield self.stage("procurement", f"{parts} went to the lowest bid in time.", missing=unawarded)
        unpaid = lacking("Never paid for", (task for task in tenders if not tenders[task].paid))
        yield self.stage(
            "milestones",
            f"{parts} paid from escrow, each once and after its delivery.",
            missing=self.with_cause(unpaid),
        )
        unshipped = lacking("Never shipped", (ref for ref, order in self.orders.items() if not order.shipped))
        yield self.stage(
            "assembly_order", "No product shipped before all its parts were in.", missing=unshipped
        )
        owing = lacking(
            "Never settled", (name for name in self.plan.honest("customer") if name not in self.settled)
        )
        yield self.stage(
            "customer_settled",
            f"{counted(len(self.settled), 'customer')} paid once, after delivery.",
            missing=self.with_cause(owing),
        )
