"""An agent's view of the Lab: the common `Context`, and an operation for each thing that the layers offer.

Every operation acts as the calling agent, so none reaches another's keys, memory or money. One
that the town turns down raises `Denied`.
"""

from __future__ import annotations

from collections.abc import Container
from functools import cached_property
from random import Random
from typing import Any

from protocol.records import Json
from town.agents.api import Context
from town.base.text import excerpt
from town.lab.errors import Denied
from town.lab.faults import TIME_MAX
from town.lab.layers.interfaces import Outcome, Rule
from town.lab.post import Post
from town.lab.timers import Timers
from town.lab.values import encode_sorted, snapshot
from town.lab.world import World

_NAME_CHARACTERS_MAX = 512


class Commons:
    """What all contexts of a run share. Ownership is kept here, so that it holds under any plugin."""

    def __init__(self, world: World, post: Post, timers: Timers, residents: Container[str]) -> None:
        self.world = world
        self.post = post
        self.timers = timers
        self.residents = residents
        self.escrows: dict[str, tuple[str, str]] = {}
        self.issuers: dict[str, str] = {}


class LabContext(Context):
    def __init__(self, name: str, config: Json, commons: Commons) -> None:
        self.name = name
        self.config = config
        self._commons = commons
        self._world = commons.world
        self._layers = commons.world.layers
        self._conversation: str | None = None
        self._finished = False

    @property
    def now(self) -> float:
        return self._world.timeline.now

    @cached_property
    def random(self) -> Random:
        return self._world.random(f"agent/{self.name}")

    # Messages, timers and memory

    async def send(self, to: str, kind: str, body: Json, *, message_id: str | None = None) -> str:
        """What is sent while a message is handled continues that message's conversation."""
        commons = self._commons
        if type(to) is not str or to not in commons.residents:
            raise Denied(f"there is no agent {excerpt(to)}")
        if not isinstance(body, dict):
            raise Denied("a message's body must be a JSON object")
        body, message_id = snapshot(body), None if message_id is None else _name(message_id)
        self._world.recorder.intent(self.name, "send", {"to": to, "kind": _name(kind), "body": body})
        return commons.post.send(self.name, to, kind, body, self._conversation, message_id)

    async def after(self, delay_s: float, timer: str, data: Any = None) -> None:
        if not (isinstance(delay_s, int | float) and 0 <= delay_s <= TIME_MAX):
            raise Denied(f"a delay must be from 0 to {TIME_MAX:g} seconds")
        self._commons.timers.set(self.name, delay_s, (_name(timer), snapshot(data)))

    async def remember(self, key: str, value: Any) -> None:
        self._layers.memory.remember(self.name, _name(key), snapshot(value))

    async def recall(self, key: str, default: Any = None) -> Any:
        value = self._layers.memory.recall(self.name, _name(key))
        return default if value is None else snapshot(value)

    async def note(self, **facts: Any) -> None:
        self._world.record(self.name, "agent_noted", self.name, snapshot(facts))

    async def finish(self) -> None:
        self._finished = True
        self._world.record("town", "agent_finished", self.name, {})

    # Discovery

    async def register(
        self, capabilities: list[str], facts: Json | None = None, signature: str | None = None
    ) -> bool:
        """Publish this agent's card, and say whether it was verified. A `signature` replaces its own."""
        if not isinstance(capabilities, list | tuple):
            raise Denied("capabilities must be a list")
        capabilities = [_name(capability) for capability in capabilities]
        self._intend("register", capabilities=capabilities)
        card = self._layers.identity.card(self.name, capabilities, snapshot(facts or {}))
        if signature is None:
            signature = self._layers.auth.sign_as(self.name, encode_sorted(card))
        return self._layers.registry.publish(self.name, card, str(signature))

    async def find(self, capability: str) -> list[str]:
        return list(self._layers.registry.names_with(capability))

    async def sample(self, capability: str, count: int) -> list[str]:
        """As `find`, but at most `count` names, from a seeded place. It stays cheap in a large town."""
        names = self._layers.registry.names_with(capability)
        if len(names) <= count:
            return list(names)
        first = int(self._world.chance("sample", self.name, self.now) * len(names))
        return [names[(first + step) % len(names)] for step in range(count)]

    async def lookup(self, capability: str, include_unverified: bool = False) -> list[Json]:
        """The cards that offer a capability."""
        return [snapshot(card) for card in self._layers.registry.lookup(capability, include_unverified)]

    # Money

    async def balance(self) -> int:
        return self._layers.payments.balance(self.name)

    async def pay(self, to: str, cents: int, memo: str) -> None:
        self._intend("pay", to=_name(to), cents=_cents(cents), memo=_name(memo))
        self._layers.payments.transfer(self.name, to, cents, memo)

    async def escrow_hold(self, ref: str, to: str, cents: int) -> None:
        """Set money aside for `to`, under a reference that is new to the town."""
        self._intend("escrow_hold", ref=_name(ref), to=_name(to), cents=_cents(cents))
        if self._commons.escrows.get(ref, (self.name,))[0] != self.name:
            raise Denied("the reference is another agent's")
        self._layers.payments.hold(self.name, cents, ref)
        self._commons.escrows[ref] = (self.name, to)

    async def escrow_release(self, ref: str) -> None:
        """Pay out what this agent set aside."""
        self._layers.payments.release(ref, self._payee("escrow_release", ref))

    async def escrow_refund(self, ref: str) -> None:
        """Take back what this agent set aside."""
        self._payee("escrow_refund", ref)
        self._layers.payments.refund(ref)

    async def escrow_for_me(self, ref: str, payer: str) -> int:
        """What `payer` has set aside for this agent under `ref`."""
        return self._layers.payments.held(ref) if self._commons.escrows.get(ref) == (payer, self.name) else 0

    # Receipts and reputation

    async def attest(self, subject: str, claim: str, value: Any) -> str:
        """Sign what this agent saw of `subject`, and return the receipt's id."""
        value = snapshot(value)
        self._intend("attest", subject=_name(subject), claim=_name(claim), value=value)
        return self._layers.data_facts.attest(self.name, subject, claim, value)

    async def receipts(self, subject: str) -> list[Json]:
        """What others have attested of `subject`. Signatures differ from run to run, and are left out."""
        about = self._layers.data_facts.about(subject)
        return [
            snapshot({key: item for key, item in receipt.items() if key != "signature"}) for receipt in about
        ]

    async def rate(self, subject: str, outcome: Outcome, receipt_id: str) -> None:
        """Count one of this agent's receipts, whose value is the outcome, towards a reputation."""
        self._intend(
            "rate",
            subject=_name(subject),
            outcome=_one_of(outcome, "good", "bad"),
            receipt_id=_name(receipt_id),
        )
        self._layers.trust.update(self.name, subject, outcome, receipt_id)

    async def reputation(self, name: str) -> float:
        return self._layers.trust.score(name)

    # Tenders

    async def announce(self, task_id: str, spec: Json, rule: Rule) -> None:
        spec = snapshot(spec)
        self._intend("announce", task_id=_name(task_id), spec=spec, rule=_one_of(rule, "highest", "lowest"))
        self._commons.issuers.setdefault(task_id, self.name)
        self._require_issuer(task_id)
        self._layers.coordination.announce(self.name, task_id, spec, rule)

    async def bid(self, task_id: str, cents: int, bidder: str | None = None) -> bool:
        """Whether the bid counts. Only the task's issuer may enter one for another `bidder`."""
        self._intend("bid", task_id=_name(task_id), cents=_cents(cents), bidder=_name(bidder or self.name))
        if bidder is not None:
            self._require_issuer(task_id)
        return self._layers.coordination.bid(task_id, bidder or self.name, cents)

    async def award(self, task_id: str) -> Json | None:
        """Close this agent's task, for its `winner` and `cents`. With no bids it stays open: None."""
        self._intend("award", task_id=_name(task_id))
        self._require_issuer(task_id)
        award: Json | None = snapshot(self._layers.coordination.award(task_id))
        return award

    # Negotiation

    async def negotiation_start(self, seller: str, subject: str) -> str:
        self._intend("negotiation_start", seller=_name(seller), subject=_name(subject))
        return self._layers.negotiation.start(self.name, seller, subject)

    async def negotiation_offer(self, negotiation: str, cents: int) -> None:
        self._intend("negotiation_offer", negotiation=_name(negotiation), cents=_cents(cents))
        self._layers.negotiation.offer(negotiation, self.name, cents)

    async def negotiation_accept(self, negotiation: str) -> None:
        self._intend("negotiation_accept", negotiation=_name(negotiation))
        self._layers.negotiation.accept(negotiation, self.name)

    async def negotiation_abandon(self, negotiation: str) -> None:
        self._intend("negotiation_abandon", negotiation=_name(negotiation))
        self._layers.negotiation.abandon(negotiation, self.name)

    async def negotiation_terms(self, negotiation: str) -> Json:
        """Where its own negotiation stands: `buyer`, `seller`, `subject`, `status`, `by`, `cents`."""
        terms = self._layers.negotiation.terms(negotiation)
        if terms is None or self.name not in (terms["buyer"], terms["seller"]):
            raise Denied("you are in no negotiation of that id")
        copy: Json = snapshot(terms)
        return copy

    def _intend(self, action: str, **payload: Any) -> None:
        self._world.recorder.intent(self.name, action, payload)

    def _payee(self, action: str, ref: str) -> str:
        self._intend(action, ref=_name(ref))
        payer, payee = self._commons.escrows.get(ref, ("", ""))
        if payer != self.name:
            raise Denied("you have set nothing aside under that reference")
        return payee

    def _require_issuer(self, task_id: str) -> None:
        if self._commons.issuers.get(task_id) != self.name:
            raise Denied("the task is not yours")


def _name(text: str) -> str:
    if type(text) is not str or not 0 < len(text) <= _NAME_CHARACTERS_MAX or not text.isprintable():
        raise Denied(f"{excerpt(text)} must be printable text of 1 to {_NAME_CHARACTERS_MAX} characters")
    return text


def _cents(cents: int) -> int:
    if type(cents) is not int or cents < 0:
        raise Denied(f"an amount must be a whole number of cents, zero or more, not {excerpt(cents)}")
    return cents


def _one_of(word: str, *choices: str) -> str:
    if word not in choices:
        raise Denied(f"{excerpt(word)} must be {' or '.join(choices)}")
    return word
