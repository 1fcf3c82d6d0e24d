"""Keeping leases alive for a model, which thinks for longer than a lease lasts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_background
from protocol import mailbox as m
from protocol.operations import Operation, runs
from protocol.refusals import Refused
from town.agents.clients import Client, Unreachable
from town.agents.clients.base import A, Q

HOLD_S = 300.0
"""A claim that is still open after this long has been forgotten, and is left to lapse."""


class LeaseKeeper:
    """Passes calls on to a client, and renews each claim until it is acknowledged."""

    def __init__(self, client: Client, lease_s: float, nursery: trio.Nursery) -> None:
        self._client = client
        self._lease_s = lease_s
        self._nursery = nursery
        self._open_fences: set[str] = set()
        # A renewal that overtook the ack would go on record as the use of a stale fence.
        self._in_order = trio.Lock()

    async def call(self, operation: Operation[Q, A], request: Q) -> A:
        if isinstance(request, m.Ack):
            async with self._in_order:
                recorded = await self._client.call(operation, request)
                if request.status != "received":
                    self._open_fences.discard(request.fence)
                return recorded
        answer = await self._client.call(operation, request)
        if isinstance(answer, m.Claim):
            self._open_fences.add(answer.fence)
            self._nursery.start_soon(self._renew, m.Renew(answer.message_id, answer.fence))
        return answer

    async def _renew(self, lease: m.Renew) -> None:
        # Whoever holds the claim hears of any failure from its own next call.
        with trio.move_on_after(HOLD_S), suppress(Refused, Unreachable):
            while lease.fence in self._open_fences:
                await trio.sleep(self._lease_s / 3)
                async with self._in_order:
                    if lease.fence in self._open_fences:
                        await self._client.call(runs.RENEW, lease)
        self._open_fences.discard(lease.fence)


@asynccontextmanager
async def keeping_leases(client: Client, lease_s: float) -> AsyncIterator[LeaseKeeper]:
    async with open_background() as nursery:
        yield LeaseKeeper(client, lease_s, nursery)
