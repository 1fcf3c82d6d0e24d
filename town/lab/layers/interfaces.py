"""The twelve layers. A plugin is a class with one layer's methods, built from the `World`.

All methods are synchronous. One that turns an agent's request down raises `Denied`. Checks judge
the events that a layer emits, so each interface names them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from protocol.records import Json
from town.lab.faults import Fault

_encode = msgspec.json.Encoder().encode

Rule = Literal["highest", "lowest"]
Outcome = Literal["good", "bad"]


class Envelope(Struct, gc=False):
    message_id: str
    conversation: str
    sender: str
    to: str
    kind: str
    body: Json
    sent_at: float
    signature: str = ""

    def signed_bytes(self) -> bytes:
        """Everything but the signature."""
        return _encode(
            (self.message_id, self.conversation, self.sender, self.to, self.kind, self.body, self.sent_at)
        )


class Transport(Protocol):
    """Carries envelopes, and injects the network's faults."""

    def configure(self, faults: Sequence[Fault]) -> None:
        """Take the scenario's faults. An event that one causes lists its index under `faults`."""

    def send(self, sender: str, to: str, envelope: Envelope) -> None:
        """Call `world.deliver` once for each copy that arrives. Emits `message_dropped` and the like."""


class Communication(Protocol):
    """Makes envelopes, with their ids and conversations."""

    def envelope(self, sender: str, to: str, kind: str, body: Json, conversation: str | None) -> Envelope:
        """An unsigned envelope with a new id. With no `conversation`, it starts one."""


class Identity(Protocol):
    """Keeps each agent's key, and writes its card."""

    def create(self, name: str) -> None:
        """Emits `identity_created`."""

    def key(self, name: str) -> bytes | None:
        """The agent's secret, or None for a stranger."""

    def card(self, name: str, capabilities: list[str], facts: Json) -> Json:
        """A card with at least `name`, `capabilities` and `facts`."""


class Registry(Protocol):
    """The town's index of cards."""

    def publish(self, publisher: str, card: Json, signature: str) -> bool:
        """Whether the card was verified. Emits `card_registered` or `card_unverified`."""

    def names_with(self, capability: str) -> Sequence[str]:
        """Who has a verified card that offers it, in order of publication."""

    def lookup(self, capability: str, include_unverified: bool) -> list[Json]:
        """The cards themselves, each with `verified` added."""


class Auth(Protocol):
    """Signs and verifies envelopes and cards."""

    def sign_as(self, name: str, payload: bytes) -> str: ...

    def verify(self, claimed_name: str, payload: bytes, signature: str, subject: str) -> bool:
        """Emits `signature_invalid` about `subject` when the answer is no."""


class Trust(Protocol):
    """Turns receipts into reputation."""

    def score(self, name: str) -> float: ...

    def update(self, observer: str, subject: str, outcome: Outcome, receipt_id: str) -> None:
        """Refuses a receipt that is used up or says something else. Emits `reputation_updated`."""


class Payments(Protocol):
    """Balances, transfers and escrow, in whole cents. A refusal emits `payment_rejected`."""

    def open_account(self, name: str, cents: int) -> None:
        """Emits `account_opened`."""

    def balance(self, name: str) -> int: ...

    def total(self) -> int:
        """All balances and all that is in escrow."""

    def transfer(self, payer: str, payee: str, cents: int, memo: str) -> None:
        """Emits `payment_settled`."""

    def hold(self, payer: str, cents: int, ref: str) -> None:
        """A `ref` can be used once. Emits `escrow_held`."""

    def held(self, ref: str) -> int:
        """What is in escrow under `ref` now."""

    def release(self, ref: str, payee: str) -> None:
        """Emits `escrow_released`."""

    def refund(self, ref: str) -> None:
        """Emits `escrow_refunded`."""


class Coordination(Protocol):
    """Announce, bid, award."""

    def announce(self, issuer: str, task_id: str, spec: Json, rule: Rule) -> None:
        """Emits `task_announced`."""

    def bid(self, task_id: str, bidder: str, cents: int) -> bool:
        """Whether the bid counts. Emits `bid_placed` or `bid_rejected`."""

    def award(self, task_id: str) -> Json | None:
        """`winner` and `cents`, with `task_awarded`; or None, with `task_unfilled`, and bidding goes on."""


class Negotiation(Protocol):
    """Offers and counters between two agents."""

    def start(self, buyer: str, seller: str, subject: str) -> str:
        """The new negotiation's id. Emits `negotiation_started`."""

    def offer(self, negotiation: str, by: str, cents: int) -> None:
        """Emits `offer_made` for the buyer and `counter_made` for the seller."""

    def accept(self, negotiation: str, by: str) -> None:
        """Take the other side's last offer. Emits `offer_accepted`."""

    def abandon(self, negotiation: str, by: str) -> None:
        """Emits `negotiation_abandoned`."""

    def terms(self, negotiation: str) -> Json | None:
        """`buyer`, `seller`, `subject`, `status` (open, agreed, abandoned), and the last `by` and `cents`."""


class Memory(Protocol):
    """What each agent keeps across crashes."""

    def remember(self, agent: str, key: str, value: Any) -> None:
        """Emits `memory_written`."""

    def recall(self, agent: str, key: str) -> Any:
        """None if there is nothing."""


class Privacy(Protocol):
    """Decides what leaves the run."""

    def configure(self, fields: Sequence[str]) -> None: ...

    def redact(self, record: Any) -> Any:
        """A JSON value of the same shape, fit to export. The argument must be left as it is."""


class DataFacts(Protocol):
    """Signed records of what one observer saw of one subject at one time."""

    def attest(self, observer: str, subject: str, claim: str, value: Any) -> str:
        """The new receipt's id. Emits `receipt_attested`."""

    def receipt(self, receipt_id: str) -> Json | None:
        """`receipt_id`, `observer`, `subject`, `claim`, `value`, `at` and `signature`."""

    def about(self, subject: str) -> list[Json]: ...


INTERFACES: dict[str, type] = {
    "transport": Transport,
    "communication": Communication,
    "identity": Identity,
    "registry": Registry,
    "auth": Auth,
    "trust": Trust,
    "payments": Payments,
    "coordination": Coordination,
    "negotiation": Negotiation,
    "memory": Memory,
    "privacy": Privacy,
    "data_facts": DataFacts,
}


class Layers:
    """The plugin that fills each layer in one run."""

    transport: Transport
    communication: Communication
    identity: Identity
    registry: Registry
    auth: Auth
    trust: Trust
    payments: Payments
    coordination: Coordination
    negotiation: Negotiation
    memory: Memory
    privacy: Privacy
    data_facts: DataFacts
