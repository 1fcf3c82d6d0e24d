"""Selling one task for one payment: verify, run, store the result, settle, and only then answer."""

import hashlib
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import trio

from actors import open_background
from protocol.envelopes import encode
from protocol.operations import Operation
from protocol.refusals import Refused
from protocol.tasks import RunTask, TaskResult
from protocol.x402 import Payment, Receipt, mismatch
from town.base.http import HttpFailure, new_client
from town.coordinator.payments import calls
from town.coordinator.payments.facts import REST_S, Ending, Purchase
from town.coordinator.payments.machine import PayerMachine
from town.coordinator.scopes import Scopes
from town.service.dispatcher import Dispatcher
from town.service.payments.facilitator import Facilitator
from town.service.payments.settlement import Settlement, demand
from town.service.payments.terms import Terms, identity_of
from town.service.tasks import run_as
from town.tasks.limits import TenantLimits

A = TypeVar("A")

VERIFYING_MAX = 256
"""On one node. Anyone can send a payment, and each costs a call to the facilitator."""
# Beyond the longest task: what a payment is asked to stay valid for, and the least that is accepted.
_SPARE_ASKED_S = 240
_SPARE_NEEDED_S = 15
_NOT_THE_TASKS_FAULT = (429, 500, 503, 504)
"""After one of these, the same payment may be sent again for its run."""

logger = logging.getLogger("town.payments")


@dataclass(frozen=True)
class Sale:
    answer: TaskResult | Refused
    receipt: Receipt | None = None


class Till:
    """Get one from `open_till`."""

    def __init__(
        self, terms: Terms, facilitator: Facilitator, scopes: Scopes, dispatcher: Dispatcher, task_s: float
    ) -> None:
        self.terms = terms
        self.requirement = terms.requirement(math.ceil(task_s) + _SPARE_ASKED_S)
        self._facilitator, self._scopes, self._dispatcher = facilitator, scopes, dispatcher
        self._needed_s = task_s + _SPARE_NEEDED_S
        self._verifying = trio.CapacityLimiter(VERIFYING_MAX)

    async def sell(self, payment: Payment, task: RunTask) -> Sale:
        """Once the task has started, it is run and charged for even if this is cancelled."""
        try:
            while True:
                purchase = await self._take(payment, _digest(payment, task))
                if purchase.ending is None:
                    with trio.CancelScope(shield=True):
                        await self._serve_unless_replaced(payment, task, purchase)
                if (ending := purchase.ending) is not None:
                    answer = Refused.from_error(ending.error) if ending.error else purchase.result
                    assert answer is not None
                    return Sale(answer, ending.receipt)
        except Refused as refusal:
            return Sale(refusal)

    async def _take(self, payment: Payment, digest: str) -> Purchase:
        """Nothing is written for a payment that has not been verified."""
        look = calls.Take(payment.payload.authorization.nonce.lower(), digest)
        if known := await self._call(payment, calls.TAKE, look):
            return known
        objection = await self._objection(payment)
        # Even after an objection: a copy of this very payment may have been settled meanwhile.
        take = look if objection else calls.Take(look.nonce, digest, self.requirement)
        if taken := await self._call(payment, calls.TAKE, take):
            return taken
        assert objection is not None
        raise demand(objection)

    async def _objection(self, payment: Payment) -> str | None:
        if objection := mismatch(payment, self.requirement, self._scopes.store.now() + self._needed_s):
            return objection
        if not self._verifying.available_tokens:
            raise Refused("rate_limited", "Too many payments are being verified.", retry_after_s=1)
        try:
            async with self._verifying:
                objection = await self._facilitator.objection(payment, self.requirement)
        except HttpFailure as failure:
            logger.warning("verifying a payment, Town saw %s. %s", failure, failure.fix)
            raise Refused("facilitator_failed", retry_after_s=1) from None
        if objection == "unexpected_verify_error":
            raise Refused("facilitator_failed", retry_after_s=1)
        return objection

    async def _serve_unless_replaced(self, payment: Payment, task: RunTask, purchase: Purchase) -> None:
        """Fills in the purchase's result and ending. It has no ending if another node has taken it over."""
        hold = calls.Hold(payment.payload.authorization.nonce.lower(), purchase.fence)

        async def renew() -> None:
            while True:
                await trio.sleep(calls.LEASE_S / 3)
                with suppress(Refused):
                    await self._call(payment, calls.RENEW, hold)

        try:
            async with open_background() as nursery:
                nursery.start_soon(renew)
                purchase.ending = await self._serve(payment, task, purchase, hold)
        except Refused as refusal:
            if refusal.code != "stale_fence":
                raise

    async def _serve(self, payment: Payment, task: RunTask, purchase: Purchase, hold: calls.Hold) -> Ending:
        payer, in_doubt = payment.payload.authorization.payer, purchase.result is not None
        if not in_doubt:
            try:
                purchase.result = await run_as(self._dispatcher, identity_of(payer), task)
            except Refused as refusal:
                if refusal.kind.status in _NOT_THE_TASKS_FAULT:
                    await self._call(payment, calls.GIVE_UP, hold)
                    raise
                return await self._end(payment, hold, Ending(error=refusal.error()))
            keep = calls.KeepResult(hold.nonce, hold.fence, purchase.result)
            await self._call(payment, calls.KEEP_RESULT, keep)
        requirement, now = purchase.requirement, self._scopes.store.now
        settlement = Settlement(self._facilitator, payment, requirement, now, in_doubt, purchase.transaction)
        ending = await settlement.run()
        _log(payer, hold.nonce, requirement.amount, ending)
        if ending is None:
            await self._call(
                payment, calls.DOUBT, calls.Doubt(hold.nonce, hold.fence, settlement.transaction)
            )
            raise Refused("settlement_pending", retry_after_s=REST_S)
        if ending.error:
            return await self._end(payment, hold, ending)
        # The result is stored and paid for. If this write fails, a retry finds the authorization spent.
        with suppress(Refused):
            await self._end(payment, hold, ending)
        return ending

    async def _end(self, payment: Payment, hold: calls.Hold, ending: Ending) -> Ending:
        await self._call(payment, calls.END, calls.End(hold.nonce, hold.fence, ending))
        return ending

    async def _call(self, payment: Payment, operation: Operation[Any, A], request: Any) -> A:
        payer = payment.payload.authorization.payer.lower()
        return await self._scopes.call(PayerMachine, payer, operation, request)


@asynccontextmanager
async def open_till(
    terms: Terms, scopes: Scopes, dispatcher: Dispatcher, limits: TenantLimits
) -> AsyncIterator[Till]:
    """The facilitator is not called until someone pays."""
    about = {"price": terms.price, "network": terms.network.name, "pay_to": terms.pay_to}
    logger.info("payments are on", extra=about)
    async with new_client() as client:
        facilitator = Facilitator(client, terms.facilitator_url)
        yield Till(terms, facilitator, scopes, dispatcher, limits.timeout_s(None, authoring=True))


def _digest(payment: Payment, task: RunTask) -> str:
    """The same however the hex is cased or the JSON is laid out."""
    signed, asked = encode(payment.payload).lower(), msgspec.json.encode(task, order="sorted")
    return hashlib.sha256(signed + encode(payment.accepted.extra) + asked).hexdigest()


def _log(payer: str, nonce: str, amount: str, ending: Ending | None) -> None:
    about = {"payer": payer, "nonce": nonce, "amount": amount}
    if ending is None or (receipt := ending.receipt) is None:
        logger.warning("a settlement's outcome is unknown", extra=about)
    elif receipt.success:
        logger.info("a payment settled", extra=about | {"transaction": receipt.transaction})
    else:
        event = "a settlement was declined" if ending.error else "a result was given unconfirmed"
        logger.warning(event, extra=about | {"reason": receipt.error_reason})
