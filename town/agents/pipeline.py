"""A whole job: its tasks in a pool, workers that share them, and then one task that sees all they found."""

import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict, Unpack, overload

import trio
from msgspec.structs import replace

from protocol import pools as p
from protocol.operations.tasks import RUN_TASK
from protocol.refusals import Refused
from protocol.tasks import RunTask, TaskResult
from town.agents.clients import Unreachable
from town.agents.clients.connecting import BlockingTaskClient
from town.agents.clients.tasks import TaskClient

_DELETION_CHECK_S = 5.0


@dataclass(frozen=True)
class Pipeline:
    pool_id: str
    values: dict[str, Any]
    """By task id, as `done_by` and `failures` are."""
    done_by: dict[str, str | None]
    final: TaskResult | None
    failures: dict[str, str] = field(default_factory=dict)
    """The last error of each task that was parked."""


class Options(TypedDict, total=False):
    workers: int
    at_once: int
    then: RunTask | None
    pool_id: str | None
    lease_s: float
    attempts: int
    backoff_s: float
    ttl_s: float


@overload
def run_pipeline(
    town: BlockingTaskClient, tasks: Sequence[RunTask], **options: Unpack[Options]
) -> Pipeline: ...
@overload
def run_pipeline(
    town: TaskClient, tasks: Sequence[RunTask], **options: Unpack[Options]
) -> Coroutine[Any, Any, Pipeline]: ...
def run_pipeline(
    town: TaskClient | BlockingTaskClient, tasks: Sequence[RunTask], **options: Unpack[Options]
) -> Pipeline | Awaitable[Pipeline]:
    """Run every task, until each is done or parked. Await it, unless the client is a blocking one.

    Called again with the same `pool_id`, it does only what is left or failed. Raises `Refused` or
    `Unreachable`, but not for one task's failure, unless only `then` failed. A refusal's `fields` have the
    `pool_id` to resume with.
    """
    return town.on_trio(partial(_run_pipeline, tasks=tasks, **options))


async def _run_pipeline(
    town: TaskClient, tasks: Sequence[RunTask], pool_id: str | None = None, **options: Any
) -> Pipeline:
    pool_id = pool_id or f"pipeline-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(12)}"
    try:
        return await _run_in_pool(town, tasks, pool_id, **options)
    except (Refused, Unreachable) as error:
        error.add_note(f"What is done is kept. To resume, give pool_id={pool_id!r}.")
        if isinstance(error, Refused):
            error.fields["pool_id"] = pool_id
        raise


async def _run_in_pool(
    town: TaskClient,
    tasks: Sequence[RunTask],
    pool_id: str,
    *,
    workers: int = 3,
    at_once: int = 1,
    then: RunTask | None = None,
    lease_s: float = p.LEASE_S,
    attempts: int | None = None,
    backoff_s: float | None = None,
    ttl_s: float | None = None,
) -> Pipeline:
    if workers < 1:
        raise Refused("invalid_request", "A pipeline needs at least one worker.")
    _require_ids(tasks)
    if (attempts, backoff_s, ttl_s) != (None, None, None):
        await town.configure(pool_id, attempts=attempts, backoff_s=backoff_s, ttl_s=ttl_s)
    if await _queue(town, pool_id, tasks, lent=True) < len(tasks):
        parked = (await town.pool_status(pool_id, "parked")).tasks
        await town.retry(pool_id, [task.task_id for task in tasks if task.task_id in parked])
    try:
        async with town.beside(partial(_notice_deletion, pool_id=pool_id)), trio.open_nursery() as nursery:
            for number in range(1, workers + 1) if tasks else ():
                nursery.start_soon(
                    partial(town.work, pool_id, f"worker-{number}", at_once=at_once, lease_s=lease_s)
                )
    except* (Refused, Unreachable) as errors:
        raise errors.exceptions[0] from None
    status = await town.pool_status(pool_id)
    ended = {task.task_id: status.tasks.get(task.task_id) for task in tasks}
    done = {task_id: it for task_id, it in ended.items() if it and it.state == "done"}
    failures = {
        task_id: (it and it.error) or "It was taken out of the pipeline's hands."
        for task_id, it in ended.items()
        if task_id not in done
    }
    final = None
    try:
        final = await _run_last(town, pool_id, then, status.settings) if then else None
    except Refused as refusal:
        if not (then and failures and refusal.code == "task_failed"):
            raise
        failures.setdefault(then.task_id or then.fn_name, refusal.reason)
    values, holders = (
        {key: it.result for key, it in done.items()},
        {key: it.holder for key, it in done.items()},
    )
    return Pipeline(pool_id, values, holders, final, failures)


async def work_through(
    town: TaskClient, pool_id: str, agent: str, tasks: Sequence[RunTask], lease_s: float = p.LEASE_S
) -> None:
    """Queue any of the tasks that the pool lacks, and be one worker until each is done or parked."""
    _require_ids(tasks)
    if tasks:
        await _queue(town, pool_id, tasks, lent=False)
        await town.work(pool_id, agent, lease_s=lease_s)


async def run_downstream(town: TaskClient, pool_id: str, task: RunTask) -> TaskResult:
    """Run a task that sees the pool's facts, and no others."""
    return await town.client.call(RUN_TASK, replace(task, pool_id=pool_id, isolated=True))


async def _run_last(town: TaskClient, pool_id: str, task: RunTask, policy: p.PoolSettings) -> TaskResult:
    """It is not queued, since a queued task keeps only its value and is never run again on resuming."""
    failures = 0
    while True:
        try:
            return await run_downstream(town, pool_id, task)
        except Refused as refusal:
            retry, wait_s = p.advice_in(refusal)
            if not refusal.fields.get("throttled"):  # Then the source was never asked, so it was no attempt.
                failures += 1
                if not (retry and refusal.code in p.TASKS_OWN_FAILURES and failures < policy.attempts):
                    raise
                wait_s = policy.wait_s_after(failures, wait_s)
        await trio.sleep(wait_s or 0)


async def _notice_deletion(town: TaskClient, pool_id: str) -> None:
    """Workers wait on an empty pool, as they should before its first task."""
    while True:
        await trio.sleep(_DELETION_CHECK_S)
        if not (await town.progress(pool_id)).total:
            raise Refused("not_claimed", "The pool was deleted while its tasks ran.")


def _require_ids(tasks: Sequence[RunTask]) -> None:
    if len({task.task_id for task in tasks} - {""}) < len(tasks):
        raise Refused("invalid_request", "Each task of a pipeline needs a task_id of its own.")


async def _queue(town: TaskClient, pool_id: str, tasks: Sequence[RunTask], *, lent: bool) -> int:
    """With `lent`, a task's own agent knows or writes its function. Otherwise its worker does."""
    groups = defaultdict[p.TaskFunction, dict[str, list[Any]]](dict)
    for it in tasks:
        agent = it.agent if lent and it.source is None else None
        function = p.TaskFunction(
            it.fn_name, it.source, agent, tuple(it.arg_names), it.kind, it.description, it.timeout_s, it.ttl_s
        )
        groups[function][it.task_id] = it.args
    return sum([await town.add(pool_id, args, function) for function, args in groups.items()])
