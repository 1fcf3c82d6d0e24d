"""A pool as one identity uses it: what it writes counts against its quota, and what it loads is shared."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import trio
from msgspec import Struct

from actors import open_background
from protocol import tasks as t
from protocol.envelopes import encode
from protocol.operations import Operation, tasks
from protocol.refusals import Refused
from protocol.transcripts import Fact
from town.coordinator.admissions import Offer, stored_size
from town.coordinator.pools import machine as pool
from town.coordinator.scopes import Scopes
from town.tasks.accounts import calls
from town.tasks.accounts.machine import AccountMachine
from town.tasks.limits import TenantLimits

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")

# A store may not announce another process's writes, so a wait is begun afresh this often.
_LOOK_AGAIN_S = 0.5
_RENEW_EVERY_S = pool.FETCH_LEASE_S / 3
_RELEASE_PATIENCE_S = 0.05


@dataclass
class _Room:
    used: int


@dataclass(frozen=True)
class Pool:
    """Every method raises `Refused`."""

    scopes: Scopes
    limits: TenantLimits
    identity: str
    pool_id: str

    async def call(self, operation: Operation[Q, A], request: Q) -> A:
        return await self.scopes.call(pool.PoolMachine, self.pool_id, operation, request, self.identity)

    async def claim(self, request: t.ClaimTask) -> t.TaskClaim:
        async with self._room(len(encode(request))) as room:
            claim = await self.call(tasks.CLAIM_TASK, request)
            room.used *= claim.won
        return claim

    async def complete(self, request: t.CompleteTask) -> t.TaskStatus:
        async with self._room(0 if request.result is None else len(encode(request.result))) as room:
            completion = await self.call(pool.COMPLETE, request)
            room.used *= not completion.replayed
        return completion.status

    async def merge(self, offer: Offer) -> t.Admitted:
        async with self._room(stored_size(offer.facts, offer.lines)) as room:
            taken = await self.call(pool.MERGE, offer)
            room.used = taken.size
        return t.Admitted(taken.added, taken.conflicts)

    async def delete(self) -> t.Deleted:
        deleted = await self.call(tasks.DELETE_POOL, t.PoolName(self.pool_id))
        await self._give_back(None)
        return deleted

    async def load(self, uri: str, fetch: Callable[[], Awaitable[Fact]]) -> Fact:
        """The pool's fact. Of all who lack it, on any node, one fetches. If that one fails, the next does."""
        want = pool.WantFetch(uri, secrets.token_hex(8))
        try:
            if fact := await self._await_fact_or_lease(want):
                return fact
            async with open_background() as nursery:
                nursery.start_soon(self._keep_lease, want)
                found = await fetch()
                # Once the fetch is paid for, the pool gets the fact even if the caller has gone.
                with trio.CancelScope(shield=True):
                    async with self._room(stored_size([found], [])) as room:
                        earlier = await self.call(pool.END_FETCH, pool.EndFetch(uri, want.fetcher, found))
                        room.used *= earlier is None
        except BaseException:
            # The lease would lapse anyway. This only spares the others the wait.
            with trio.move_on_after(_RELEASE_PATIENCE_S, shield=True), suppress(Refused):
                await self.call(pool.END_FETCH, pool.EndFetch(uri, want.fetcher, None))
            raise
        return earlier or found

    async def _await_fact_or_lease(self, want: pool.WantFetch) -> Fact | None:
        patience_s = _LOOK_AGAIN_S
        while True:
            with trio.move_on_after(patience_s):
                return await self.call(pool.WANT_FETCH, want)
            patience_s *= 1.2  # So that even a slow store gets the time to answer.

    async def _keep_lease(self, want: pool.WantFetch) -> None:
        while True:
            await trio.sleep(_RENEW_EVERY_S)
            with suppress(Refused):
                await self.call(pool.WANT_FETCH, want)

    @asynccontextmanager
    async def _room(self, size: int) -> AsyncIterator[_Room]:
        """Count `size` before the write, so parallel writes cannot overshoot. Give back what is not used."""
        room = _Room(size)
        if size:
            take = calls.TakeRoom(self.pool_id, size, self.limits.pools, self.limits.stored_bytes)
            await self.scopes.call(AccountMachine, self.identity, calls.TAKE_ROOM, take)
        try:
            yield room
        except Refused as refusal:
            room.used *= refusal.kind.status >= 500  # Only then may the write have happened.
            raise
        finally:
            if room.used < size:
                with trio.CancelScope(shield=True), suppress(Refused):
                    await self._give_back(size - room.used)

    async def _give_back(self, size: int | None) -> None:
        give = calls.GiveRoom(self.pool_id, size)
        await self.scopes.call(AccountMachine, self.identity, calls.GIVE_ROOM, give)
