"""The stock coordination and negotiation layers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from protocol.records import Json
from town.lab.errors import Denied
from town.lab.layers.interfaces import Rule

if TYPE_CHECKING:
    from town.lab.world import World


@dataclass(slots=True)
class _Task:
    rule: Rule
    bids: dict[str, int] = field(default_factory=dict)
    award: Json | None = None


class ContractNet:
    """One sealed bid each. The best wins at its own price, the earlier on a tie; late bids are rejected."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.tasks: dict[str, _Task] = {}

    def announce(self, issuer: str, task_id: str, spec: Json, rule: Rule) -> None:
        if task_id in self.tasks:
            raise Denied("the task is already announced")
        self.tasks[task_id] = _Task(rule)
        self.world.record(
            "coordination", "task_announced", task_id, {"issuer": issuer, "spec": spec, "rule": rule}
        )

    def bid(self, task_id: str, bidder: str, cents: int) -> bool:
        task, detail = self.tasks.get(task_id), {"bidder": bidder, "cents": cents}
        if task is None or task.award or bidder in task.bids:
            reason = "unknown task" if task is None else "repeated" if bidder in task.bids else "late"
            self.world.record("coordination", "bid_rejected", task_id, detail | {"reason": reason})
            return False
        task.bids[bidder] = cents
        self.world.record("coordination", "bid_placed", task_id, detail)
        return True

    def award(self, task_id: str) -> Json | None:
        task = self.tasks[task_id]
        if not task.bids:
            self.world.record("coordination", "task_unfilled", task_id, {})
        elif task.award is None:
            task.award = self.choose(task.bids, task.rule)
            self.world.record("coordination", "task_awarded", task_id, task.award)
        return task.award

    def choose(self, bids: dict[str, int], rule: Rule) -> Json:
        winner = (max if rule == "highest" else min)(bids, key=bids.__getitem__)
        return {"winner": winner, "cents": bids[winner]}


class Haggle:
    """Offers alternate, the buyer's first, until one side takes the other's last or walks away."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._terms: dict[str, Json] = {}
        self._started: Counter[str] = Counter()

    def start(self, buyer: str, seller: str, subject: str) -> str:
        self._started[buyer] += 1
        negotiation = f"{buyer}/n{self._started[buyer]}"
        parties = {"buyer": buyer, "seller": seller, "subject": subject}
        self._terms[negotiation] = {**parties, "status": "open", "by": None, "cents": None}
        self.world.record("negotiation", "negotiation_started", negotiation, parties)
        return negotiation

    def offer(self, negotiation: str, by: str, cents: int) -> None:
        terms = self._open(negotiation, by)
        if by == (terms["by"] or terms["seller"]):
            raise Denied("it is the other side's turn")
        terms.update(by=by, cents=cents)
        event = "offer_made" if by == terms["buyer"] else "counter_made"
        self.world.record("negotiation", event, negotiation, {"by": by, "cents": cents})

    def accept(self, negotiation: str, by: str) -> None:
        terms = self._open(negotiation, by)
        if terms["by"] in (None, by):
            raise Denied("the other side has no offer standing")
        terms["status"] = "agreed"
        self.world.record("negotiation", "offer_accepted", negotiation, {"by": by, "cents": terms["cents"]})

    def abandon(self, negotiation: str, by: str) -> None:
        self._open(negotiation, by)["status"] = "abandoned"
        self.world.record("negotiation", "negotiation_abandoned", negotiation, {"by": by})

    def terms(self, negotiation: str) -> Json | None:
        return self._terms.get(negotiation)

    def _open(self, negotiation: str, by: str) -> Json:
        terms = self._terms.get(negotiation)
        if terms is None or by not in (terms["buyer"], terms["seller"]) or terms["status"] != "open":
            raise Denied("you are in no open negotiation of that id")
        return terms
