"""The Python client for tasks, transcripts and pools."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

from msgspec import Raw, structs

from actors import open_background
from protocol import pools as p
from protocol import tasks as t
from protocol.envelopes import ENVELOPE_BYTES_MAX, encode
from protocol.operations import Nothing, Operation, pools, tasks
from protocol.transcripts import Facts, Finding, Policy, Savings, Transcript
from town.agents.clients.base import A, Q
from town.agents.clients.worker import Claim, Handler, as_result

T = TypeVar("T")
Document = Transcript | dict[str, Any]

_IDS_A_CALL = 150
"""So many of the longest fit in one request."""


class Calls(Protocol):
    async def call(self, operation: Operation[Q, A], request: Q) -> A: ...


class TaskClient:
    """Get one from `connect_tasks`. Any number of tasks may call at once.

    Every method raises `Refused` or `Unreachable`. `client.call` takes any other operation of the table.
    The methods await nothing but that, `on_trio` and `beside`, which is what lets them work with no Trio.
    """

    def __init__(self, client: Calls) -> None:
        self.client = client

    async def on_trio(self, function: Callable[[TaskClient], Awaitable[T]]) -> T:
        """Run a function that needs Trio, with a client that it can use there."""
        return await function(self)

    @asynccontextmanager
    async def beside(self, chore: Callable[[TaskClient], Awaitable[None]]) -> AsyncIterator[None]:
        """Run such a function until the block ends."""
        async with open_background() as nursery:
            nursery.start_soon(chore, self)
            yield

    async def run(self, /, agent: str, fn_name: str, args: Sequence[Any] = (), **more: Any) -> t.TaskResult:
        """`more` takes the other fields of `RunTask`: `source`, `kind`, `pool_id`, `timeout_s` and so on."""
        return await self.client.call(tasks.RUN_TASK, t.RunTask(fn_name, agent, args=list(args), **more))

    async def export(self, agent: str) -> Transcript:
        return await self.client.call(tasks.EXPORT_TRANSCRIPT, t.AgentName(agent))

    async def inherit(self, agent: str, transcript: Document, policy: Policy | None = None) -> t.Admitted:
        return await self.client.call(tasks.IMPORT_TRANSCRIPT, t.Inherit(agent, _text(transcript), policy))

    async def agents(self) -> list[t.AgentSummary]:
        return (await self.client.call(tasks.LIST_AGENTS, Nothing())).agents

    async def read_agent(self, agent: str) -> t.AgentContents:
        return await self.client.call(tasks.READ_AGENT, t.AgentName(agent))

    async def forget(
        self,
        agent: str,
        *,
        functions: Sequence[str] = (),
        stipulations: Sequence[str] = (),
        uris: Sequence[str] = (),
        prefix: str | None = None,
    ) -> int:
        request = t.Forget(agent, _listed(functions), _listed(stipulations), _listed(uris), prefix)
        return (await self.client.call(tasks.FORGET, request)).dropped

    async def delete_agent(self, agent: str) -> bool:
        return (await self.client.call(tasks.DELETE_AGENT, t.AgentName(agent))).deleted

    async def configure(
        self,
        pool_id: str,
        *,
        attempts: int | None = None,
        backoff_s: float | None = None,
        backoff_max_s: float | None = None,
        ttl_s: float | None = None,
    ) -> p.PoolSettings:
        request = p.ConfigurePool(pool_id, attempts, backoff_s, backoff_max_s, ttl_s)
        return await self.client.call(pools.CONFIGURE_POOL, request)

    async def add(
        self,
        pool_id: str,
        tasks: Mapping[str, Sequence[Any]] | Iterable[str],
        function: p.TaskFunction | None = None,
    ) -> int:
        """Queue any number of tasks, and say how many were new.

        Give the arguments by task id, or only ids, each of which is then its task's one argument.
        """
        args = tasks if isinstance(tasks, Mapping) else {task_id: [task_id] for task_id in _listed(tasks)}
        batches = _batches(p.AddTasks(pool_id, [], function), args)
        return sum([(await self.client.call(pools.ADD_TASKS, batch)).added for batch in batches])

    async def work(
        self,
        pool_id: str,
        agent: str,
        handler: Handler | None = None,
        *,
        at_once: int = 1,
        lease_s: float = p.LEASE_S,
        forever: bool = False,
    ) -> p.Worked:
        """Be a worker until every task is done or parked. An empty pool is waited on.

        With no `handler`, the town runs each task's function, `at_once` at a time. If only tasks with no
        function are left, it returns their number as `without_function`, and not `finished`. A handler is
        given each task in turn, and returns its result or raises.
        """
        if handler is not None and at_once != 1:
            raise ValueError(
                "A handler takes one task at a time. For more, call work from several threads or tasks."
            )
        # A client rides out a restart only once the town has answered it, and the calls below are long.
        await self.progress(pool_id)
        done = failed = 0
        while True:
            if handler is None:
                shift = p.WorkPool(pool_id, agent, at_once, lease_s, forever=forever)
                worked = await self.client.call(pools.WORK_POOL, shift)
            else:
                worked = await self._work_on_next(
                    p.NextTask(pool_id, agent, lease_s, p.WAIT_S_MAX, forever), handler
                )
            done, failed = done + worked.done, failed + worked.failed
            if (worked.finished or worked.without_function) and not forever:
                return structs.replace(worked, done=done, failed=failed)

    async def _work_on_next(self, request: p.NextTask, handler: Handler) -> p.Worked:
        found = await self.client.call(pools.NEXT_TASK, request)
        if found.task is None:
            return p.Worked(0, 0, found.finished)
        succeeded = await Claim(request.pool_id, request.agent, found.task, request.lease_s).work(
            self, handler
        )
        return p.Worked(succeeded is True, succeeded is False, False)

    async def next(self, pool_id: str, agent: str, lease_s: float = p.LEASE_S, wait_s: float = 0) -> p.Next:
        return await self.client.call(pools.NEXT_TASK, p.NextTask(pool_id, agent, lease_s, wait_s))

    async def claim(
        self, pool_id: str, task_id: str, agent: str, lease_s: float | None = None
    ) -> t.TaskClaim:
        return await self.client.call(tasks.CLAIM_TASK, t.ClaimTask(pool_id, task_id, agent, lease_s))

    async def renew(self, pool_id: str, task_id: str, agent: str, fence: str, lease_s: float) -> t.TaskStatus:
        return await self.client.call(tasks.RENEW_TASK, t.RenewTask(pool_id, task_id, agent, fence, lease_s))

    async def release(self, pool_id: str, task_id: str, agent: str, fence: str | None = None) -> t.TaskStatus:
        return await self.client.call(tasks.RELEASE_TASK, t.ReleaseTask(pool_id, task_id, agent, fence))

    async def complete(
        self, pool_id: str, task_id: str, agent: str, fence: str | None = None, result: Any = None
    ) -> t.TaskStatus:
        request = t.CompleteTask(pool_id, task_id, agent, fence, as_result(result))
        return await self.client.call(tasks.COMPLETE_TASK, request)

    async def fail(
        self,
        pool_id: str,
        task_id: str,
        agent: str,
        fence: str,
        error: str,
        *,
        retry: bool = True,
        retry_after_s: float | None = None,
    ) -> t.TaskStatus:
        request = p.FailTask(pool_id, task_id, agent, fence, error, retry, retry_after_s)
        return await self.client.call(pools.FAIL_TASK, request)

    async def retry(self, pool_id: str, task_ids: Sequence[str] | None = None) -> int:
        """Open these parked tasks again, or all of them."""
        if task_ids is None:
            return (await self.client.call(pools.RETRY_TASKS, p.RetryTasks(pool_id))).retried
        named = _listed(task_ids)
        requests = (
            p.RetryTasks(pool_id, named[at : at + _IDS_A_CALL]) for at in range(0, len(named), _IDS_A_CALL)
        )
        return sum([(await self.client.call(pools.RETRY_TASKS, request)).retried for request in requests])

    async def progress(self, pool_id: str) -> p.Progress:
        return await self.client.call(pools.POOL_PROGRESS, p.WatchPool(pool_id))

    async def watch(self, pool_id: str) -> AsyncIterator[p.Progress]:
        """The counts now, and again whenever they have changed, until the pool is finished."""
        seen = None
        while True:
            progress = await self.client.call(pools.POOL_PROGRESS, p.WatchPool(pool_id, seen))
            if progress.changes != seen:
                yield progress
            if progress.finished:
                return
            seen = progress.changes

    async def merge(self, pool_id: str, transcript: Document, policy: Policy | None = None) -> t.Admitted:
        return await self.client.call(tasks.MERGE_TRANSCRIPT, t.Merge(pool_id, _text(transcript), policy))

    async def pool_transcript(self, pool_id: str) -> Transcript:
        whole, after = Facts(), None
        while True:
            page = await self.client.call(pools.POOL_FACTS, p.ReadFacts(pool_id, after=after))
            whole.add(page.transcript.facts(), page.transcript.lines)
            if (after := page.next) is None:
                return whole.export()

    async def pool_status(self, pool_id: str, state: t.TaskState | None = None) -> p.PoolStatus:
        """Every task, or those in one state, however many pages they take."""
        found, after = dict[str, t.TaskStatus](), 0
        while True:
            page = await self.client.call(
                tasks.POOL_STATUS, p.ReadPool(pool_id, state, p.PAGE_ITEMS_MAX, after)
            )
            found |= page.tasks
            if page.next is None:
                return structs.replace(page, tasks=found)
            after = page.next

    async def pools(self) -> list[p.PoolSummary]:
        found, after = list[p.PoolSummary](), None
        while True:
            page = await self.client.call(pools.LIST_POOLS, p.ListPools(after=after))
            found += page.pools
            if (after := page.next) is None:
                return found

    async def invalidate(self, pool_id: str, uri: str | None = None, *, prefix: str | None = None) -> int:
        return (await self.client.call(pools.INVALIDATE, p.Invalidate(pool_id, uri, prefix))).dropped

    async def delete_pool(self, pool_id: str) -> bool:
        return (await self.client.call(tasks.DELETE_POOL, t.PoolName(pool_id))).deleted

    async def invite(self, pool_id: str, valid_s: float = p.INVITATION_S) -> str:
        return (await self.client.call(pools.INVITE, p.Invite(pool_id, valid_s))).invitation

    async def join(self, pool_id: str, invitation: str) -> p.Membership:
        return await self.client.call(pools.JOIN_POOL, p.JoinPool(pool_id, invitation))

    async def dismiss(self, pool_id: str, guest: str) -> p.Membership:
        return await self.client.call(pools.DISMISS, p.Dismiss(pool_id, guest))

    async def verify(self, transcript: Document, policy: Policy | None = None) -> dict[str, Finding]:
        return await self.client.call(tasks.VERIFY_TRANSCRIPT, t.Verify(_text(transcript), policy))

    async def savings(self, transcript: Document) -> Savings:
        return await self.client.call(tasks.SAVINGS, t.Estimate(_text(transcript)))

    async def usage(self) -> t.Usage:
        return await self.client.call(tasks.USAGE, Nothing())


def _batches(empty: p.AddTasks, args: Mapping[str, Sequence[Any]]) -> Iterator[p.AddTasks]:
    """Requests that each fit the limits."""
    room = ENVELOPE_BYTES_MAX - len(encode(empty))
    batch, size = list[p.NewTask](), 0
    for task_id, given in args.items():
        task = p.NewTask(task_id, _listed(given))
        length = len(encode(task)) + 1
        if batch and (size + length > room or len(batch) == p.PAGE_ITEMS_MAX):
            yield structs.replace(empty, tasks=batch)
            batch, size = [], 0
        batch.append(task)
        size += length
    if batch:
        yield structs.replace(empty, tasks=batch)


def _listed(items: Iterable[T]) -> list[T]:
    if isinstance(items, str | Mapping):
        raise TypeError(f"Give a list, not a {type(items).__name__}.")
    return list(items)


def _text(transcript: Document) -> Raw:
    return Raw(encode(transcript))
