"""Running tasks, as the dispatcher serves it."""

from collections.abc import Awaitable, Callable
from time import monotonic

import trio

from protocol.access import Principal
from protocol.envelopes import Call, Reply
from protocol.operations.pools import WORK_POOL
from protocol.operations.tasks import RUN_TASK
from protocol.pools import Worked, WorkPool
from protocol.refusals import Refused
from protocol.tasks import RunTask, TaskResult
from town.service.dispatcher import Caller, Dispatcher, Handlers, one_by_one
from town.tasks.attempt import Job
from town.tasks.engine import Engine
from town.tasks.shift import work_pool


class Tasks:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def handlers(self) -> Handlers:
        return {RUN_TASK: self._run, WORK_POOL: one_by_one(WORK_POOL, self._work)}

    async def _work(self, caller: Caller, request: WorkPool) -> Worked:
        return await work_pool(self._engine, caller.identity, request)

    async def _run(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        """Each agent's calls are one job, and no job waits for another."""
        since_s = monotonic()
        replies: list[Reply] = []
        groups: dict[object, list[tuple[Call, RunTask]]] = {}
        for call in calls:
            try:
                task = RUN_TASK.read(call)
            except Refused as refusal:
                replies.append(Reply.refusing(call, refusal))
            else:
                groups.setdefault((task.agent, task.pool_id, task.timeout_s), []).append((call, task))

        async def answer(group: list[tuple[Call, RunTask]]) -> None:
            answers = await self._engine.run(Job(caller.identity, [task for _, task in group], since_s))
            replies.extend(
                Reply.refusing(call, it) if isinstance(it, Refused) else Reply.of(call, it)
                for (call, _), it in zip(group, answers, strict=True)
            )
            if caller.reply_early is not None:
                ready, replies[:] = replies.copy(), []
                await caller.reply_early(ready)

        if len(groups) == 1:
            await answer(*groups.values())
        else:
            async with trio.open_nursery() as nursery:
                for group in groups.values():
                    nursery.start_soon(answer, group)
        return replies


async def run_as(
    dispatcher: Dispatcher,
    identity: str,
    task: RunTask,
    *,
    before: Callable[[], Awaitable[object]] = trio.lowlevel.checkpoint,
    after: Callable[[TaskResult | Refused], Awaitable[object]] | None = None,
) -> TaskResult:
    """Run a task for an identity that showed no key, under a key's limits and metering. Raises `Refused`.

    `before` may raise, and then nothing runs. Once it has returned, the task and `after` both run to their
    end even if this is cancelled. The identity needs a prefix of its own: keys have `key:`.
    """
    await before()
    outcome: TaskResult | Refused
    with trio.CancelScope(shield=True):
        try:
            outcome = await dispatcher.call(Caller(principal=Principal(identity)), RUN_TASK, task)
        except Refused as refusal:
            outcome = refusal
        if after is not None:
            await after(outcome)
    if isinstance(outcome, Refused):
        raise outcome
    return outcome
