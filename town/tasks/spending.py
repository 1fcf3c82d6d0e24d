"""Holding a model's calls to the daily caps."""

import math
from contextlib import suppress

import trio

from protocol.refusals import Refused
from town.agents.models import Assistant, Chat, Meter, Model, Tokens
from town.coordinator import spend
from town.coordinator.scopes import Scopes
from town.tasks.limits import SpendLimits


class CappedModel(Model):
    """A model as one identity uses it. Each call's worst case is set aside first, or it raises `Refused`."""

    def __init__(self, model: Model, scopes: Scopes, limits: SpendLimits, identity: str) -> None:
        self.name = model.name
        self._model, self._scopes, self._limits, self._identity = model, scopes, limits, identity

    def bound(self, chat: Chat) -> Tokens:
        return self._model.bound(chat)

    async def complete(self, chat: Chat, meter: Meter, *, timeout_s: float) -> Assistant:
        if not (worst := self._price(self.bound(chat))):
            return await self._model.complete(chat, meter, timeout_s=timeout_s)
        deadline, before = trio.current_time() + timeout_s, meter.at_most
        reservation = await self._reserve(worst)
        try:
            return await self._model.complete(chat, meter, timeout_s=deadline - trio.current_time())
        finally:
            await self._settle(spend.Settle(reservation, self._price(meter.at_most - before)))

    def _price(self, tokens: Tokens) -> int:
        return math.ceil(1e6 * tokens.cost(self._limits.input_price, self._limits.output_price))

    async def _reserve(self, amount: int) -> spend.Reservation:
        caps = (self._limits.key_cap, self._limits.total_cap)
        request = spend.Reserve(amount, *(None if cap is None else round(1e6 * cap) for cap in caps))
        # Shielded, so that a caller who hangs up cannot leave a reservation that nobody settles.
        with trio.CancelScope(shield=True):
            reservation = await self._scopes.call(
                spend.SpendMachine, spend.SPEND, spend.RESERVE, request, self._identity
            )
        return reservation  # noqa: RET504 - mypy thinks that the scope may swallow a return

    async def _settle(self, settle: spend.Settle) -> None:
        # If this fails the whole reservation stays counted, which errs on the safe side.
        with trio.CancelScope(shield=True), suppress(Refused):
            await self._scopes.call(spend.SpendMachine, spend.SPEND, spend.SETTLE, settle, self._identity)
