"""Transcripts, pools and usage, as the dispatcher serves them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import msgspec
import trio

from protocol import tasks as t
from protocol.envelopes import Call, Reply
from protocol.operations import Operation, pools, tasks
from protocol.transcripts import Policy
from town.service.dispatcher import Caller, Handler, Handlers, one_by_one
from town.service.transcript_reader import Job, Reading, TranscriptReader
from town.tasks.accounts import calls as account
from town.tasks.accounts.machine import AccountMachine
from town.tasks.engine import Engine
from town.tasks.kept import Kept
from town.tasks.pools import Pool, Pools

T = TypeVar("T")

_ACCOUNTS_OWN = (
    tasks.EXPORT_TRANSCRIPT,
    tasks.LIST_AGENTS,
    tasks.READ_AGENT,
    tasks.FORGET,
    tasks.USAGE,
)
_POOLS_OWN = (
    tasks.RENEW_TASK,
    tasks.RELEASE_TASK,
    tasks.POOL_STATUS,
    tasks.POOL_TRANSCRIPT,
    pools.POOL_FACTS,
    pools.RETRY_TASKS,
    pools.DISMISS,
)
_POOL_METHODS: dict[Operation[Any, Any], Callable[[Pool, Any], Awaitable[Any]]] = {
    pools.ADD_TASKS: Pool.add,
    tasks.CLAIM_TASK: Pool.claim,
    pools.NEXT_TASK: Pool.next,
    tasks.COMPLETE_TASK: Pool.complete,
    pools.FAIL_TASK: Pool.fail,
    pools.POOL_PROGRESS: Pool.progress,
    pools.CONFIGURE_POOL: Pool.configure,
    pools.INVALIDATE: Pool.invalidate,
    pools.INVITE: Pool.invite,
    pools.JOIN_POOL: Pool.join,
    tasks.DELETE_POOL: Pool.delete,
}


class Sharing:
    def __init__(self, pools: Pools, engine: Engine | None) -> None:
        self._engine = engine
        self._pools, self._scopes, self._limits = pools, pools.scopes, pools.limits
        self._reader, self._readers = TranscriptReader(), Kept[str, trio.Lock](trio.Lock)

    def handlers(self) -> Handlers:
        answers: dict[Operation[Any, Any], Any] = {
            tasks.IMPORT_TRANSCRIPT: self._inherit,
            tasks.MERGE_TRANSCRIPT: self._merge,
            tasks.VERIFY_TRANSCRIPT: self._verify,
            tasks.SAVINGS: self._savings,
            tasks.DELETE_AGENT: self._delete_agent,
            pools.LIST_POOLS: lambda caller, it: self._pools.list_for(caller.identity, it),
        }
        answers |= {operation: partial(self._in_pool, method) for operation, method in _POOL_METHODS.items()}
        handlers: dict[Operation[Any, Any], Handler] = dict.fromkeys(_ACCOUNTS_OWN, self._to_account)
        handlers |= {operation: partial(self._to_pool, operation) for operation in _POOLS_OWN}
        return handlers | {operation: one_by_one(operation, answer) for operation, answer in answers.items()}

    async def forget_the_idle(self) -> NoReturn:
        await self._readers.forget_the_idle()

    async def _to_account(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        return await self._scopes.submit(AccountMachine, caller.identity, "", calls)

    async def _delete_agent(self, caller: Caller, request: t.AgentName) -> t.Deleted:
        deleted = await self._scopes.call(AccountMachine, caller.identity, tasks.DELETE_AGENT, request)
        if self._engine:
            self._engine.forget(caller.identity, request.agent)
        return deleted

    async def _to_pool(
        self, operation: Operation[Any, Any], caller: Caller, calls: list[Call]
    ) -> list[Reply]:
        (call,) = calls
        async with self._pools.open(caller.identity, operation.read(call).pool_id) as pool:
            return await pool.submit(calls)

    async def _in_pool(self, method: Callable[[Pool, Any], Awaitable[T]], caller: Caller, request: Any) -> T:
        async with self._pools.open(caller.identity, request.pool_id) as pool:
            return await method(pool, request)

    async def _inherit(self, caller: Caller, request: t.Inherit) -> t.Admitted:
        reading, limits = await self._read(caller, "admit", request.transcript, request.policy), self._limits
        taken, to_come = [], sum(reading.sizes)
        for offer, size in zip(reading.offers(), reading.sizes, strict=True):
            # Each part needs room for the rest too, so that a quota refuses the first and not a later one.
            to_come -= size
            taking = account.Import(request.agent, offer, limits.agents, limits.stored_bytes, to_come)
            taken.append(await self._scopes.call(AccountMachine, caller.identity, account.IMPORT, taking))
        return _reported(taken, reading)

    async def _merge(self, caller: Caller, request: t.Merge) -> t.Admitted:
        reading = await self._read(caller, "admit", request.transcript, request.policy)
        async with self._pools.open(caller.identity, request.pool_id) as pool:
            with await pool.room(sum(reading.sizes)) as room:  # So that a quota refuses it whole.
                room.used = 0
            return _reported([await pool.merge(offer) for offer in reading.offers()], reading)

    async def _verify(self, caller: Caller, request: t.Verify) -> msgspec.Raw:
        return (await self._read(caller, "verify", request.transcript, request.policy)).answer

    async def _savings(self, caller: Caller, request: t.Estimate) -> msgspec.Raw:
        return (await self._read(caller, "savings", request.transcript, None)).answer

    async def _read(self, caller: Caller, job: Job, document: msgspec.Raw, policy: Policy | None) -> Reading:
        """One at a time for each identity."""
        with self._readers.using(caller.identity) as turn:
            async with turn:
                return await self._reader.read(job, document, policy)


def _reported(taken: list[t.Admitted], reading: Reading) -> t.Admitted:
    checked = msgspec.json.decode(reading.answer, type=t.Admitted)
    return msgspec.structs.replace(
        checked,
        added=sum(part.added for part in taken),
        conflicts=[name for part in taken for name in part.conflicts],
        expired=checked.expired + [name for part in taken for name in part.expired],
    )
