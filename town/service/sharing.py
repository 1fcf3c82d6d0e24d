"""Transcripts, pools and usage, as the dispatcher serves them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

import msgspec
import trio

from protocol import tasks as t
from protocol.envelopes import Call, Reply
from protocol.operations import Operation, pools, tasks
from protocol.refusals import Refused
from protocol.transcripts import (
    Admission,
    Facts,
    Finding,
    Savings,
    Transcript,
    TranscriptError,
    TranscriptRefused,
    estimate_savings,
    read_transcript,
    verify,
)
from town.coordinator.admissions import Offer
from town.service.dispatcher import Caller, Handler, Handlers, one_by_one
from town.tasks.accounts import calls as account
from town.tasks.accounts.machine import AccountMachine
from town.tasks.kept import Kept
from town.tasks.pools import Pool, Pools

T = TypeVar("T")

_ACCOUNTS_OWN = (
    tasks.EXPORT_TRANSCRIPT,
    tasks.LIST_AGENTS,
    tasks.READ_AGENT,
    tasks.FORGET,
    tasks.DELETE_AGENT,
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
    def __init__(self, pools: Pools) -> None:
        self._pools, self._scopes, self._limits = pools, pools.scopes, pools.limits
        self._readers = Kept[str, trio.CapacityLimiter](lambda: trio.CapacityLimiter(1))

    def handlers(self) -> Handlers:
        answers: dict[Operation[Any, Any], Any] = {
            tasks.IMPORT_TRANSCRIPT: self._inherit,
            tasks.MERGE_TRANSCRIPT: self._merge,
            tasks.VERIFY_TRANSCRIPT: self._verify,
            tasks.SAVINGS: self._savings,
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
        checked, limits = await self._check(caller, request), self._limits
        taking = account.Import(
            request.agent, Offer(checked.facts, checked.lines), limits.agents, limits.stored_bytes
        )
        return _reported(
            await self._scopes.call(AccountMachine, caller.identity, account.IMPORT, taking), checked
        )

    async def _merge(self, caller: Caller, request: t.Merge) -> t.Admitted:
        checked = await self._check(caller, request)
        async with self._pools.open(caller.identity, request.pool_id) as pool:
            return _reported(await pool.merge(Offer(checked.facts, checked.lines)), checked)

    async def _check(self, caller: Caller, request: t.Inherit | t.Merge) -> Admission:
        return await self._read(caller, request.transcript, partial(Facts().admit, policy=request.policy))

    async def _verify(self, caller: Caller, request: t.Verify) -> dict[str, Finding]:
        return await self._read(caller, request.transcript, partial(verify, policy=request.policy))

    async def _savings(self, caller: Caller, request: t.Estimate) -> Savings:
        return await self._read(caller, request.transcript, estimate_savings)

    async def _read(self, caller: Caller, document: msgspec.Raw, work: Callable[[Transcript], T]) -> T:
        """Off the loop, and on one thread for each identity, so a large transcript delays nobody else."""
        try:
            with self._readers.using(caller.identity) as reader:
                return await trio.to_thread.run_sync(lambda: work(read_transcript(document)), limiter=reader)
        except TranscriptError as error:
            code = "transcript_refused" if isinstance(error, TranscriptRefused) else "invalid_transcript"
            raise Refused(code, f"{str(error)[0].upper()}{str(error)[1:]}.") from None


def _reported(admitted: t.Admitted, checked: Admission) -> t.Admitted:
    return msgspec.structs.replace(
        admitted,
        unsigned=checked.unsigned,
        unverifiable=checked.unverifiable,
        expired=checked.expired + admitted.expired,
    )
