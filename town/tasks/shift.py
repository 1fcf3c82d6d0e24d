"""The town as a pool's worker: it claims tasks, runs each in isolation, and records how it ended."""

from contextlib import suppress
from time import monotonic

import trio

from actors import open_background
from protocol import pools as p
from protocol import tasks as t
from protocol.envelopes import Call, Reply
from protocol.operations import pools, tasks
from protocol.refusals import Refused
from town.coordinator.pools import calls
from town.tasks.attempt import Answer, Job, failure
from town.tasks.engine import Engine
from town.tasks.loading import Loader
from town.tasks.places import Turn
from town.tasks.pools import Pool
from town.tasks.sandbox import messages
from town.tasks.sandbox.state import AgentState

_GOODBYE_S = 1.0


async def work_pool(engine: Engine, identity: str, request: p.WorkPool) -> p.Worked:
    """Raises `Refused`. If cancelled, the tasks in hand are released, and what was spent is metered."""
    async with engine.shop.pools.open(identity, request.pool_id, working=True) as pool:
        return await _Shift(engine, identity, request, pool).work()


class _Shift:
    def __init__(self, engine: Engine, identity: str, request: p.WorkPool, pool: Pool) -> None:
        self._engine, self._identity, self._request, self._pool = engine, identity, request, pool
        self._ends_at = trio.current_time() + request.for_s
        self._take = calls.TAKE.call(calls.Take(request.agent, request.lease_s, True))
        self._agents: dict[str, AgentState] = {}
        self._loaders: list[Loader] = []
        self._fences: dict[str, str] = {}
        """Of the tasks in hand."""
        self._idle = trio.Lock()
        self._done = self._failed = self._runs = self._failed_runs = 0
        self._finished = False

    async def work(self) -> p.Worked:
        try:
            async with open_background() as chores, trio.open_nursery() as lanes:
                chores.start_soon(self._renew)
                chores.start_soon(self._pool.keep_fetching)
                for _ in range(self._request.at_once):
                    lanes.start_soon(self._work_one_at_a_time)
        except* Refused as refusals:
            raise refusals.exceptions[0] from None
        finally:
            with trio.move_on_after(_GOODBYE_S, shield=True), suppress(Refused):
                if self._fences:
                    await self._pool.submit([self._release(task_id) for task_id in self._fences])
            fetches = sum(loader.fetches for loader in self._loaders)
            if fetches or self._runs:
                await self._engine.meter(
                    self._identity, t.Counts(self._runs, self._failed_runs, fetches=fetches)
                )
        return p.Worked(self._done, self._failed, self._finished)

    async def _work_one_at_a_time(self) -> None:
        turn = self._engine.turn_for(self._identity)
        self._loaders.append(loader := Loader(self._engine.shop.sandbox, turn, self._pool))
        task = await self._exchange([])
        while task or (task := await self._await_task()):
            task = await self._settle(task, await self._run(task, loader, turn))

    async def _await_task(self) -> p.Assignment | None:
        """None when the shift is over. One lane waits on the pool, and the rest wait behind it."""
        async with self._idle:
            while not self._is_over():
                with trio.move_on_at(self._ends_at):
                    await self._pool.wait(calls.AWAIT_WORK, calls.AwaitWork(True, self._request.forever))
                if task := await self._exchange([]):
                    return task
        return None

    def _is_over(self) -> bool:
        return (self._finished and not self._request.forever) or trio.current_time() >= self._ends_at

    async def _run(self, assignment: p.Assignment, loader: Loader, turn: Turn) -> Answer:
        function = assignment.function
        assert function is not None
        task = t.RunTask(
            function.fn_name,
            function.agent or self._request.agent,
            assignment.task_id,
            assignment.args,
            function.source,
            list(function.arg_names),
            function.kind,
            function.description,
            self._pool.pool_id,
            function.timeout_s,
            function.ttl_s,
            isolated=True,
        )
        lender = await self._agent(task.agent) if task.source is None else None
        if lender and task.fn_name not in lender.functions:
            self._agents.pop(task.agent, None)
            (answer,) = await self._engine.run(Job(self._identity, [task], monotonic()))
            return answer
        signer, timeout_s = (
            await self._agent(self._request.agent),
            self._engine.shop.limits.timeout_s(task.timeout_s),
        )
        call = messages.Call(task.fn_name, task.args, task.source, False)
        await turn.take_within(float("inf"))
        try:
            outcome = await loader.run_in_pool(
                signer, lender.programs if lender else [], task, call, timeout_s, monotonic()
            )
        finally:
            turn.give_back()
        self._runs, setback = self._runs + 1, loader.take_setback()
        if outcome.error:
            self._failed_runs += 1
            return failure(outcome.error, task, setback=setback)
        return t.TaskResult(task.task_id, outcome.json, outcome.conf or "x")

    async def _settle(self, task: p.Assignment, answer: Answer) -> p.Assignment | None:
        """Record how a task ended, and take the next in the same write."""
        held = self._pool.pool_id, task.task_id, self._request.agent, task.fence
        if isinstance(answer, t.TaskResult):
            call = calls.COMPLETE.call(t.CompleteTask(*held, answer.value))
        elif answer.fields.get("throttled"):
            # The source was never asked, so this was no attempt. The next task would fare no better.
            await self._pool.submit([self._release(task.task_id)])
            self._fences.pop(task.task_id, None)
            await trio.sleep_until(min(trio.current_time() + answer.fields["retry_after_s"], self._ends_at))
            return None
        elif answer.code in ("task_failed", "model_failed", "spend_cap_reached", "invalid_request"):
            call = pools.FAIL_TASK.call(p.FailTask.after(answer, *held))
        else:
            raise answer
        size = len(answer.value) if isinstance(answer, t.TaskResult) else len(call.args)
        with await self._pool.room(size):
            return await self._exchange([call], task)

    async def _exchange(self, ending: list[Call], ended: p.Assignment | None = None) -> p.Assignment | None:
        taking = [] if self._is_over() else [self._take]
        if not (ending or taking):
            return None
        # Shielded, so that a task which is won is always known, and can be released.
        with trio.move_on_after(calls.TAKE.deadline_s, shield=True) as patience:
            replies = await self._pool.submit([*ending, *taking])
        if patience.cancelled_caught:
            raise Refused("deadline_exceeded")
        if ended:
            self._note_end(ended, ending[0], replies[0])
        if not taking:
            return None
        taken = calls.TAKE.answer(replies[-1])
        self._finished = taken.finished
        if taken.task:
            self._fences[taken.task.task_id] = taken.task.fence
        return taken.task

    def _note_end(self, task: p.Assignment, call: Call, reply: Reply) -> None:
        if self._fences.get(task.task_id) == task.fence:
            del self._fences[task.task_id]
        if reply.error is None:
            self._done += call.op == calls.COMPLETE.name
            self._failed += call.op != calls.COMPLETE.name
        elif reply.error["code"] != "stale_fence":  # Then the lease lapsed, and the task is someone else's.
            raise Refused.from_error(reply.error)

    async def _agent(self, name: str) -> AgentState:
        if name not in self._agents:
            self._agents[name] = await self._engine.read(self._identity, name)
        return self._agents[name]

    async def _renew(self) -> None:
        request = self._request
        while True:
            await trio.sleep(request.lease_s / 3)
            renewals = [
                tasks.RENEW_TASK.call(
                    t.RenewTask(request.pool_id, task_id, request.agent, fence, request.lease_s)
                )
                for task_id, fence in self._fences.items()
            ]
            if renewals:
                with suppress(Refused):
                    await self._pool.submit(renewals)

    def _release(self, task_id: str) -> Call:
        request = self._request
        return tasks.RELEASE_TASK.call(
            t.ReleaseTask(request.pool_id, task_id, request.agent, self._fences.get(task_id, ""))
        )
