"""Settling one payment, also when an earlier try may have succeeded unseen.

Asking twice is safe, because the token honours each authorization once.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import trio

from protocol.refusals import Refused
from protocol.x402 import Payment, Receipt, Requirement
from town.base.http import HttpFailure
from town.coordinator.payments.facts import Ending
from town.service.payments.facilitator import SETTLE_S, VERIFY_S, Facilitator, means_spent, moved_nothing

PAUSES_S = (0.0, 0.25, 1.0)
"""Before each try. Stock clients do not retry, so a brief failure is ridden out here."""

logger = logging.getLogger("town.payments")


def demand(objection: str) -> Refused:
    reason = f"The payment was refused ({objection}). This call charged nothing."
    return Refused("payment_required", reason, objection=objection)


@dataclass
class Settlement:
    facilitator: Facilitator
    payment: Payment
    requirement: Requirement
    now: Callable[[], float]
    in_doubt: bool
    """Whether the money may have moved already. From then on no refusal proves that it has not."""
    transaction: str

    async def run(self) -> Ending | None:
        """None if the outcome is still unknown."""
        with trio.move_on_after(VERIFY_S + SETTLE_S):
            for pause_s in PAUSES_S:
                await trio.sleep(pause_s)
                try:
                    if ending := await self._try():
                        return ending
                except HttpFailure as failure:
                    logger.warning("settling a payment, Town saw %s. %s", failure, failure.fix)
                self.in_doubt = True
        if self.now() > int(self.payment.payload.authorization.valid_before):
            # A facilitator says only "expired" from now on. The payer may have paid, and the work is done.
            return self._without_receipt("settlement_unconfirmed")
        return None

    async def _try(self) -> Ending | None:
        if self.in_doubt and (objection := await self.facilitator.objection(self.payment, self.requirement)):
            return self._without_receipt(None) if means_spent(objection) else None
        receipt = await self.facilitator.settle(self.payment, self.requirement)
        if receipt.success:
            return Ending(receipt)
        if not moved_nothing(receipt):
            self.transaction = receipt.transaction or self.transaction
        elif not self.in_doubt:
            return Ending(receipt, demand(receipt.error_reason or "").error())
        return None

    def _without_receipt(self, problem: str | None) -> Ending:
        payer = self.payment.payload.authorization.payer
        return Ending(Receipt(problem is None, self.transaction, self.requirement.network, payer, problem))
