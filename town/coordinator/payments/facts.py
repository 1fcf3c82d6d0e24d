"""A payer's state, and the facts of its log.

    begun -> ran -> ended (charged, declined, or never to be known)
      `------------> ended (the task failed)

`Ran` is written before the facilitator is asked to settle. So a payment with no result has certainly
not been charged, and one with a result and no ending may have been.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from protocol.records import Json
from protocol.tasks import TaskResult
from protocol.x402 import Receipt, Requirement
from town.coordinator.leases import Leases

RESULT_KEPT_S = 86400.0
REFUSAL_KEPT_S = 600.0
"""Shorter, since these cost the payer nothing."""
REST_S = 2.0
"""How long a settlement in doubt is left alone, so that a crowd of retries asks about it once."""


class Ending(Struct, frozen=True):
    """With no `error`, the payer is given the result."""

    receipt: Receipt | None = None
    error: Json | None = None


class Purchase(Struct):
    digest: str
    """Of the signed payment, its secret and the task. Neither signature nor secret is ever stored."""
    requirement: Requirement
    """As it was at the start. The operator may change the price before a retry."""
    fence: str = ""
    """Of its latest holder, whose word counts even after its lease lapses, until there is another."""
    result: TaskResult | None = None
    transaction: str = ""
    """One that the facilitator sent, and did not see mined."""
    rests_until: float = 0.0
    ending: Ending | None = None


class PayerState(Struct):
    purchases: dict[str, Purchase] = {}
    """By nonce, as are the two tables."""
    serving: Leases = msgspec.field(default_factory=Leases)
    kept: Leases = msgspec.field(default_factory=Leases)
    """When to forget each. One that may have been charged is not here until it has ended."""
    version: Literal[1] = 1

    def let_go(self, nonce: str, kept_until: float | None = None) -> None:
        for table in (self.serving, self.kept):
            if nonce in table.live:
                table.release(nonce)
        if kept_until is not None:
            self.kept.grant(nonce, "", "", kept_until)


class _Fact(Struct, frozen=True, array_like=True, tag=str.lower):
    nonce: str


class Begun(_Fact, frozen=True):
    digest: str
    requirement: Requirement

    def apply(self, state: PayerState, at: float) -> None:
        state.purchases[self.nonce] = Purchase(self.digest, self.requirement)


class Held(_Fact, frozen=True):
    fence: str
    expires_at: float

    def apply(self, state: PayerState, at: float) -> None:
        state.let_go(self.nonce)
        state.serving.grant(self.nonce, "", self.fence, self.expires_at)
        state.purchases[self.nonce].fence = self.fence


class Lapsed(_Fact, frozen=True):
    def apply(self, state: PayerState, at: float) -> None:
        uncharged = state.purchases[self.nonce].result is None
        state.let_go(self.nonce, at + REFUSAL_KEPT_S if uncharged else None)


class Ran(_Fact, frozen=True):
    result: TaskResult

    def apply(self, state: PayerState, at: float) -> None:
        state.purchases[self.nonce].result = self.result


class Doubted(_Fact, frozen=True):
    transaction: str

    def apply(self, state: PayerState, at: float) -> None:
        state.let_go(self.nonce)
        purchase = state.purchases[self.nonce]
        purchase.fence, purchase.transaction, purchase.rests_until = "", self.transaction, at + REST_S


class Ended(_Fact, frozen=True):
    ending: Ending

    def apply(self, state: PayerState, at: float) -> None:
        purchase = state.purchases[self.nonce]
        purchase.fence, purchase.ending = "", self.ending
        if self.ending.error:
            purchase.result = None
        state.let_go(self.nonce, at + (REFUSAL_KEPT_S if self.ending.error else RESULT_KEPT_S))


class Forgotten(_Fact, frozen=True):
    def apply(self, state: PayerState, at: float) -> None:
        state.let_go(self.nonce)
        del state.purchases[self.nonce]


PayerFact = Begun | Held | Lapsed | Ran | Doubted | Ended | Forgotten
