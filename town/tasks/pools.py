"""A pool as one identity uses it: who may, what counts against its quota, and how loads are shared."""

import math
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import trio
from msgspec import Struct, structs

from actors import open_background
from protocol import pools as p
from protocol import tasks as t
from protocol.envelopes import Call, Reply, encode
from protocol.operations import Nothing, Operation, pools, tasks
from protocol.refusals import Refused
from protocol.transcripts import Fact
from town.coordinator.admissions import Offer, stored_size
from town.coordinator.pools import calls
from town.coordinator.pools.claims import TASK_BYTES
from town.coordinator.pools.machine import PoolMachine
from town.coordinator.runs.admission import hash_secret
from town.coordinator.scopes import Scopes
from town.tasks.accounts import calls as account
from town.tasks.accounts.machine import AccountMachine
from town.tasks.courier import Courier
from town.tasks.limits import TenantLimits
from town.tasks.owners import Owners

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")

INVITATION_PREFIX = "invite_"

# A store may not announce another process's writes, so a wait is begun afresh this often.
_LOOK_AGAIN_S = 0.5
_REFUND_EVERY_S = 1.0
_REMEMBERED_POOLS_MAX = 4096
_SETTING_BYTES = 256


class Pools:
    """One for each node. Every method here and on `Pool` raises `Refused`."""

    def __init__(self, scopes: Scopes, limits: TenantLimits, *, open_to_all: bool = False) -> None:
        self.scopes, self.limits = scopes, limits
        self.refunded_at: dict[str, float] = {}
        self._open_to_all = open_to_all
        self._owners = Owners(scopes)

    @asynccontextmanager
    async def open(self, identity: str, pool_id: str, *, working: bool = False) -> AsyncIterator["Pool"]:
        """One that is `working` takes quota ahead of its many writes, and does not revive a deleted pool."""
        member = calls.Member(identity, await self._owners.of(identity), self._open_to_all, not working)
        pool = Pool(self, member, pool_id, spare_bytes=(256 << 10) * working)
        try:
            yield pool
        finally:
            if pool.unspent_bytes:
                with trio.CancelScope(shield=True), suppress(Refused):
                    await self.give_back(identity, pool_id, pool.unspent_bytes)

    async def list_for(self, identity: str, request: p.ListPools) -> p.PoolList:
        sizes = Counter[str]()
        for kin in await self._owners.kin_of(identity):
            sizes.update(await self.scopes.call(AccountMachine, kin, account.POOLS, Nothing()))
        rest = sorted(pool_id for pool_id in sizes if pool_id > (request.after or ""))
        page = [p.PoolSummary(pool_id, sizes[pool_id]) for pool_id in rest[: request.limit]]
        return p.PoolList(page, page[-1].pool_id if len(rest) > len(page) else None)

    async def give_back(self, identity: str, pool_id: str, size: int | None) -> None:
        await self.scopes.call(AccountMachine, identity, account.GIVE_ROOM, account.GiveRoom(pool_id, size))

    async def adoption_of(self, pool_id: str, founder: str) -> calls.Adopt:
        """A pool that is older than owners may not recall its writers, but their accounts do."""
        owners = {}
        for identity, owner in (await self._owners.of_every_key()).items():
            written = await self.scopes.call(AccountMachine, identity, account.POOLS, Nothing())
            if identity == founder or pool_id in written:
                owners[identity] = owner
        return calls.Adopt(owners)


@dataclass
class Room:
    used: int


class Pool:
    def __init__(self, node: Pools, member: calls.Member, pool_id: str, spare_bytes: int) -> None:
        self.pool_id = pool_id
        self.courier = Courier(self.submit)
        self.unspent_bytes = 0
        """Counted against the quota, but not yet written."""
        self._node, self._identity, self._caller = node, member.identity, str(member)
        self._spare_bytes = spare_bytes
        self._paying = trio.Lock()
        self._fetching: set[calls.WantFetch] = set()
        self._name, self._fetches = secrets.token_hex(8), 0

    async def submit(self, batch: list[Call]) -> list[Reply]:
        """The calls share one write."""
        node = self._node
        replies = await node.scopes.submit(PoolMachine, self.pool_id, self._caller, batch)
        if (error := replies[0].error) and error["code"] == calls.UNADOPTED:
            await self.call(calls.ADOPT, await node.adoption_of(self.pool_id, error["founder"]))
            return await self.submit(batch)
        return replies

    async def call(self, operation: Operation[Q, A], request: Q) -> A:
        with trio.move_on_after(operation.deadline_s):
            (reply,) = await self.submit([operation.call(request)])
            return operation.answer(reply)
        raise Refused("deadline_exceeded")

    async def wait(self, operation: Operation[Q, A], request: Q) -> A:
        """Make a call that may wait for as long as it takes. It must be safe to cancel and repeat."""
        patience_s = _LOOK_AGAIN_S
        while True:
            with trio.move_on_after(patience_s):
                (reply,) = await self.submit([operation.call(request)])
                return operation.answer(reply)
            patience_s *= 1.2  # So that even a slow store gets the time to answer.

    async def add(self, request: p.AddTasks) -> p.Added:
        with await self.room(len(encode(request)) + TASK_BYTES * (len(request.tasks) + 1)) as room:
            stored = await self.call(calls.ADD, request)
            room.used = min(room.used, stored.size)
        return p.Added(stored.added)

    async def claim(self, request: t.ClaimTask) -> t.TaskClaim:
        with await self.room(len(encode(request))) as room:
            claim = await self.call(tasks.CLAIM_TASK, request)
            room.used *= claim.won
        return claim

    async def next(self, request: p.NextTask) -> p.Next:
        take, deadline = (
            calls.Take(request.agent, request.lease_s, False),
            trio.current_time() + request.wait_s,
        )
        while True:
            found = await self.call(calls.TAKE, take)
            if found.task or (found.finished and not request.forever) or trio.current_time() >= deadline:
                return found
            with trio.move_on_at(deadline):
                await self.wait(calls.AWAIT_WORK, calls.AwaitWork(False, request.forever))

    async def complete(self, request: t.CompleteTask) -> t.TaskStatus:
        with await self.room(0 if request.result is None else len(encode(request.result))) as room:
            completion = await self.call(calls.COMPLETE, request)
            room.used *= not completion.replayed
        return completion.status

    async def fail(self, request: p.FailTask) -> t.TaskStatus:
        with await self.room(len(request.error[: p.ERROR_CHARACTERS_MAX].encode())):
            return await self.call(pools.FAIL_TASK, request)

    async def progress(self, request: p.WatchPool) -> p.Progress:
        if request.seen is not None:
            with trio.move_on_after(request.wait_s):
                return await self.wait(pools.POOL_PROGRESS, request)
        return await self.call(pools.POOL_PROGRESS, p.WatchPool(self.pool_id))

    async def merge(self, offer: Offer) -> t.Admitted:
        with await self.room(stored_size(offer.facts, offer.lines)) as room:
            stored = await self.call(calls.MERGE, offer)
            room.used = stored.size
        return t.Admitted(stored.added, stored.conflicts, expired=stored.expired)

    async def invalidate(self, request: p.Invalidate) -> t.Dropped:
        dropped = await self.call(pools.INVALIDATE, request)
        await self._refund()
        return dropped

    async def configure(self, request: p.ConfigurePool) -> p.PoolSettings:
        with await self.room(_SETTING_BYTES):
            return await self.call(pools.CONFIGURE_POOL, request)

    async def invite(self, request: p.Invite) -> p.Invitation:
        invitation = INVITATION_PREFIX + secrets.token_urlsafe(32)
        with await self.room(_SETTING_BYTES):
            expires_at = await self.call(
                calls.INVITE, calls.NewInvitation(hash_secret(invitation), request.valid_s)
            )
        return p.Invitation(invitation, expires_at)

    async def join(self, request: p.JoinPool) -> p.Membership:
        membership = await self.call(calls.JOIN, calls.Presented(hash_secret(request.invitation.strip())))
        with await self.room(_SETTING_BYTES):  # So that it is listed.
            return membership

    async def delete(self, _request: t.PoolName) -> t.Deleted:
        # A deletion that was cut short may have left this identity paying for a pool that it has no part in.
        try:
            with trio.CancelScope(shield=True):
                writers = await self.call(calls.DELETE, Nothing())
                for identity in {self._identity, *(writers or ())}:
                    await self._node.give_back(identity, self.pool_id, None)
        except Refused as refusal:
            if refusal.fields.get("wrote") is False:
                await self._node.give_back(self._identity, self.pool_id, None)
            raise
        return t.Deleted(writers is not None)

    async def load(self, uri: str, fresh: bool, fetch: Callable[[float | None], Awaitable[Fact]]) -> Fact:
        """The pool's fact. Of all who lack it, on any node, one fetches. If that one fails, the next does.

        `fetch` is given the pool's time to live. Call it only inside `loading`.
        """
        self._fetches += 1
        want, ending = calls.WantFetch(uri, f"{self._name}{self._fetches}", fresh, patient=False), False
        try:
            loaded = calls.WANT_FETCH.answer(await self.courier.ask(calls.WANT_FETCH.call(want)))
            if loaded.busy:
                loaded = await self.wait(calls.WANT_FETCH, structs.replace(want, patient=True))
            if loaded.fact:
                return loaded.fact
            self._fetching.add(want)
            found = await fetch(loaded.ttl_s)
            with trio.CancelScope(shield=True):  # What has been fetched is kept, even if its caller has gone.
                paid = await self.room(stored_size([found], []))
            with paid as room:
                ending, call = True, calls.END_FETCH.call(calls.EndFetch(want, found))
                end = calls.END_FETCH.answer(await self.courier.ask(call))
                room.used *= end.kept
        except BaseException:
            if not ending:  # The lease would lapse anyway. This only spares the others the wait.
                self.courier.post(calls.END_FETCH.call(calls.EndFetch(want, None)))
            raise
        finally:
            self._fetching.discard(want)
        return end.earlier or found

    @asynccontextmanager
    async def loading(self) -> AsyncIterator[None]:
        """Keep the courier going, and the leases on fetches. What has been posted is sent before it ends."""
        try:
            async with open_background() as chores:
                chores.start_soon(self.courier.run)
                chores.start_soon(self._keep_fetching)
                yield
        finally:
            await self.courier.flush()

    async def _keep_fetching(self) -> NoReturn:
        while True:
            await trio.sleep(calls.FETCH_SILENCE_S / 3)
            if self._fetching:
                self.courier.post(calls.KEEP_FETCHING.call(calls.Fetches(list(self._fetching))))

    async def room(self, size: int) -> AbstractContextManager[Room]:
        """Count `size` before a write, so parallel writes cannot overshoot. The block says what it used."""
        if self.unspent_bytes < size:
            async with self._paying:
                while self.unspent_bytes < size:
                    await self._pay(size - self.unspent_bytes)
        self.unspent_bytes -= size
        return self._spending(size)

    @contextmanager
    def _spending(self, size: int) -> Iterator[Room]:
        room = Room(size)
        try:
            yield room
        except Refused as refusal:
            room.used *= refusal.kind.status >= 500  # Only then may the write have happened.
            raise
        finally:
            self.unspent_bytes += size - room.used

    async def _pay(self, size: int) -> None:
        node = self._node
        # This also has an old pool adopted first. Otherwise paying would pass for having written to it.
        if trio.current_time() > node.refunded_at.get(self.pool_id, -math.inf) + _REFUND_EVERY_S:
            await self._refund()
        take = account.TakeRoom(
            self.pool_id, size, node.limits.pools, node.limits.stored_bytes, self._spare_bytes
        )
        with trio.CancelScope(shield=True):
            taken = await node.scopes.call(AccountMachine, self._identity, account.TAKE_ROOM, take)
            self.unspent_bytes += taken

    async def _refund(self) -> None:
        """Give each writer back the room of its facts that have been dropped."""
        node = self._node
        with trio.CancelScope(shield=True):
            for identity, size in (await self.call(calls.REFUND, Nothing())).items():
                await node.give_back(identity, self.pool_id, size)
        if len(node.refunded_at) >= _REMEMBERED_POOLS_MAX:
            node.refunded_at.clear()
        node.refunded_at[self.pool_id] = trio.current_time()
