"""Asking a facilitator about a payment, and reading what its answer does and does not prove."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, TypeVar

import msgspec

from protocol.envelopes import encode
from protocol.x402 import Payment, Receipt, Requirement, Verdict
from town.base.http import HttpFailure, exchange

if TYPE_CHECKING:
    import httpx2

A = TypeVar("A", Verdict, Receipt)

VERIFY_S = 15.0
SETTLE_S = 45.0
_ANSWER_BYTES_MAX = 64 << 10
_REASON = re.compile(r"\w{1,100}", re.ASCII)
_TRANSACTION = re.compile(r"(?:0x)?([0-9a-fA-F]{64})")


class Facilitator:
    """Both calls raise `HttpFailure`. They give back only codes and hashes, never the facilitator's prose."""

    def __init__(self, client: httpx2.AsyncClient, url: str) -> None:
        self._client, self._url = client, url

    async def objection(self, payment: Payment, requirement: Requirement) -> str | None:
        """Why the payment could not be settled now, or None if it could."""
        verdict = await self._ask("verify", payment, requirement, Verdict, VERIFY_S)
        return None if verdict.is_valid else _code(verdict.invalid_reason, "unexpected_verify_error")

    async def settle(self, payment: Payment, requirement: Requirement) -> Receipt:
        """After a failure or a cancellation, the money may have moved."""
        said = await self._ask("settle", payment, requirement, Receipt, SETTLE_S)
        sent = _TRANSACTION.fullmatch(said.transaction or "")
        reason = None if said.success else _code(said.error_reason, "unexpected_settle_error")
        payer = payment.payload.authorization.payer
        return Receipt(said.success, f"0x{sent[1]}" if sent else "", requirement.network, payer, reason)

    async def _ask(
        self, route: str, payment: Payment, requirement: Requirement, answer: type[A], timeout_s: float
    ) -> A:
        # Whatever the payer says that it accepted, it is held to our own requirement. That has no secret.
        ours = {"x402Version": 2, "accepted": requirement, "payload": payment.payload}
        reply = await exchange(
            self._client,
            "POST",
            f"{self._url}/{route}",
            timeout_s=timeout_s,
            bytes_max=_ANSWER_BYTES_MAX,
            headers={"Content-Type": "application/json"},
            content=encode({"x402Version": 2, "paymentPayload": ours, "paymentRequirements": requirement}),
        )
        # Some facilitators send a refusal with one of these.
        if reply.status not in (400, 402):
            reply.require_success()
        try:
            return msgspec.convert(reply.json(), answer)
        except msgspec.ValidationError:
            fix = "Check --x402-facilitator-url."
            raise HttpFailure("invalid_json", f"HTTP {reply.status} with no x402 answer", fix) from None


def moved_nothing(failure: Receipt) -> bool:
    """Whether a failed settlement is certain: it was turned down before it was sent, or mined and reverted.

    A transaction that failed with no hash may have reached the chain just as the connection to it broke.
    """
    reason = failure.error_reason or ""
    if failure.transaction:
        return reason.endswith(("transaction_failed", "invalid_transaction_state", "event_mismatch"))
    return reason.startswith(("invalid_", "insufficient_")) and "transaction_" not in reason


def means_spent(objection: str | None) -> bool:
    return objection is not None and objection.endswith("nonce_already_used")


def _code(reason: str | None, otherwise: str) -> str:
    return reason if reason and _REASON.fullmatch(reason) else otherwise
