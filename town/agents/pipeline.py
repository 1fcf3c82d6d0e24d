"""Many workers, overlapping tasks, and then one agent that inherits all that they found."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import trio
from msgspec.structs import replace

from actors import open_background
from protocol.operations.tasks import RUN_TASK
from protocol.refusals import Refused
from protocol.tasks import RunTask, TaskResult
from town.agents.clients import Unreachable
from town.agents.clients.tasks import TaskClient

LEASE_S = 30.0

_LOOK_AGAIN_S = 0.1


@dataclass(frozen=True)
class Pipeline:
    pool_id: str
    values: dict[str, Any]
    """By task id."""
    done_by: dict[str, str | None]
    final: TaskResult | None


async def run_pipeline(
    town: TaskClient,
    tasks: Sequence[RunTask],
    *,
    workers: int = 3,
    then: RunTask | None = None,
    pool_id: str | None = None,
    lease_s: float = LEASE_S,
) -> Pipeline:
    """Have the workers share the tasks. Called again with the same `pool_id`, it does only what is left.

    Raises `Refused` for the first task that fails, or `Unreachable`.
    """
    pool_id = pool_id or secrets.token_hex(16)
    untried = iter(tasks)
    try:
        async with trio.open_nursery() as nursery:
            for number in range(1, workers + 1):
                nursery.start_soon(work_through, town, pool_id, f"worker-{number}", tasks, lease_s, untried)
    except* (Refused, Unreachable) as failures:
        raise failures.exceptions[0] from None
    statuses = (await town.pool_status(pool_id)).tasks
    done = {task.task_id: statuses[task.task_id] for task in tasks}
    return Pipeline(
        pool_id,
        {task_id: status.result for task_id, status in done.items()},
        {task_id: status.holder for task_id, status in done.items()},
        await run_downstream(town, pool_id, then) if then else None,
    )


async def work_through(
    town: TaskClient,
    pool_id: str,
    agent: str,
    tasks: Sequence[RunTask],
    lease_s: float = LEASE_S,
    untried: Iterator[RunTask] | None = None,
) -> None:
    """Be one worker, until every task is done by someone. Then add the agent's transcript to the pool.

    Workers in one process may share `untried`, so that they do not all race for each claim.
    """
    if len({task.task_id for task in tasks} - {""}) < len(tasks):
        raise Refused("invalid_request", "Each task of a pipeline needs a task_id of its own.")
    worked, left = False, untried or tasks
    while left:
        for task in left:
            if fence := (await town.claim(pool_id, task.task_id, agent, lease_s)).fence:
                await _do(town, pool_id, replace(task, agent=agent, pool_id=pool_id), fence, lease_s)
                worked = True
        left = await _reopened(town, pool_id, tasks)
    if worked:
        await town.merge(pool_id, await town.export(agent))


async def run_downstream(town: TaskClient, pool_id: str, task: RunTask) -> TaskResult:
    """Run a task on an agent that has first inherited the pool's facts."""
    await town.inherit(task.agent, await town.pool_transcript(pool_id))
    return await town.client.call(RUN_TASK, task)


async def _do(town: TaskClient, pool_id: str, task: RunTask, fence: str, lease_s: float) -> None:
    held = pool_id, task.task_id, task.agent, fence

    async def renew() -> None:
        while True:
            await trio.sleep(lease_s / 3)
            await town.renew(*held, lease_s)

    try:
        async with open_background() as nursery:
            nursery.start_soon(renew)
            result = await town.client.call(RUN_TASK, task)
        await town.complete(*held, result.value)
    except BaseException as error:
        if isinstance(error, Refused) and error.code == "stale_fence":
            return  # The lease lapsed, and the task is someone else's now.
        with trio.move_on_after(1, shield=True), suppress(Refused, Unreachable):
            await town.release(*held)
        raise


async def _reopened(town: TaskClient, pool_id: str, tasks: Sequence[RunTask]) -> list[RunTask]:
    """Wait until some of the tasks have lost their holders, or all are done."""
    while True:
        states = {key: status.state for key, status in (await town.pool_status(pool_id)).tasks.items()}
        left = [task for task in tasks if states.get(task.task_id, "open") == "open"]
        if left or all(states[task.task_id] == "done" for task in tasks):
            return left
        await trio.sleep(_LOOK_AGAIN_S)
