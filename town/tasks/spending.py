"""Holding a model's calls to the daily caps."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from protocol.refusals import Refused
from town.agents.models import Meter, Tokens
from town.coordinator import spend
from town.coordinator.scopes import Scopes
from town.tasks.limits import SpendLimits


@asynccontextmanager
async def reserving(
    scopes: Scopes, limits: SpendLimits, identity: str, bound: Tokens, meter: Meter
) -> AsyncIterator[None]:
    """Set aside the price of `bound` for the block, then keep what `meter` gained. Raises `Refused`."""

    def price(tokens: Tokens) -> int:
        return math.ceil(1e6 * tokens.cost(limits.input_price, limits.output_price))

    if not price(bound):
        yield
        return
    caps = (None if cap is None else round(1e6 * cap) for cap in (limits.key_cap, limits.total_cap))
    request, before = spend.Reserve(price(bound), *caps), meter.at_most
    # Shielded, so that a caller who hangs up cannot leave a reservation that nobody settles.
    with trio.CancelScope(shield=True):
        reservation = await scopes.call(spend.SpendMachine, spend.SPEND, spend.RESERVE, request, identity)
    try:
        yield
    finally:
        settle = spend.Settle(reservation, price(meter.at_most - before))
        # If this fails the whole reservation stays counted, which errs on the safe side.
        with trio.CancelScope(shield=True), suppress(Refused):
            await scopes.call(spend.SpendMachine, spend.SPEND, spend.SETTLE, settle, identity)
