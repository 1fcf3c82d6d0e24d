"""The town as a pool's worker: it claims tasks, runs each in isolation, and records how it ended."""

from functools import partial
from time import monotonic
from typing import Any

import trio
from msgspec import structs

from actors import open_background
from protocol import pools as p
from protocol import tasks as t
from protocol.envelopes import Call, Reply
from protocol.operations import Nothing, pools, tasks
from protocol.refusals import Refused
from town.coordinator.pools import calls
from town.tasks.attempt import Answer, Job
from town.tasks.engine import Engine
from town.tasks.loading import Loader
from town.tasks.places import Turn
from town.tasks.pools import Pool
from town.tasks.sandbox import messages
from town.tasks.sandbox.state import AgentState

AUTHORING_FAILURES_MAX = 3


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
        self._refusal: Refused | None = None

    async def work(self) -> p.Worked:
        try:
            async with self._pool.loading(), open_background() as chores, trio.open_nursery() as lanes:
                chores.start_soon(self._renew)
                for _ in range(self._request.at_once):
                    lanes.start_soon(self._work_one_at_a_time)
        except* Refused as refusals:
            raise refusals.exceptions[0] from None
        finally:
            for task_id, fence in self._fences.items():
                self._pool.courier.post(self._release(task_id, fence))
            await self._pool.courier.flush()
            fetches = sum(loader.fetches for loader in self._loaders)
            if fetches or self._runs:
                await self._engine.meter(
                    self._identity, t.Counts(self._runs, self._failed_runs, fetches=fetches)
                )
        if self._refusal:
            raise self._refusal
        left = await self._pool.call(calls.WITHOUT_FUNCTION, Nothing()) if self._finished else 0
        return p.Worked(self._done, self._failed, self._finished and not left, left)

    async def _work_one_at_a_time(self) -> None:
        turn = self._engine.turn_for(self._identity)
        self._loaders.append(loader := Loader(self._engine.shop.sandbox, turn, self._pool))
        task = await self._take_next()
        while task or (task := await self._await_task()):
            await self._settle(task, await self._run(task, loader, turn))
            task = await self._take_next()

    async def _await_task(self) -> p.Assignment | None:
        """None when the shift is over. One lane waits on the pool, and the rest wait behind it."""
        async with self._idle:
            while not self._is_over():
                with trio.move_on_at(self._ends_at):
                    await self._pool.wait(calls.AWAIT_WORK, calls.AwaitWork(True, self._request.forever))
                if task := await self._take_next():
                    return task
        return None

    def _is_over(self) -> bool:
        finished = self._finished and not self._request.forever
        return finished or self._refusal is not None or trio.current_time() >= self._ends_at

    async def _run(self, assignment: p.Assignment, loader: Loader, turn: Turn) -> Answer:
        assert assignment.function is not None
        function: dict[str, Any] = structs.asdict(assignment.function) | {
            "agent": assignment.function.agent or self._request.agent
        }
        task = t.RunTask(
            **function,
            task_id=assignment.task_id,
            args=assignment.args,
            pool_id=self._pool.pool_id,
            isolated=True,
        )
        lender = await self._agent(task.agent) if task.source is None else None
        if lender and task.fn_name not in lender.functions:
            return await self._author(task)
        signer = await self._agent(self._request.agent)
        timeout_s = self._engine.shop.limits.timeout_s(task.timeout_s)
        call = messages.Call(task.fn_name, task.args, task.source, False)
        await turn.take_within(float("inf"))
        try:
            outcome = await loader.run_in_pool(
                signer, lender.programs if lender else [], task, call, timeout_s, monotonic()
            )
        finally:
            turn.give_back()
        self._runs += 1
        if refusal := loader.failure_of(task, outcome.error):
            self._failed_runs += 1
            return refusal
        return t.TaskResult(task.task_id, outcome.json, outcome.conf or "x")

    async def _author(self, task: t.RunTask) -> Answer:
        """Raises `Refused` if the model keeps failing, or each task of a long queue would pay it to."""
        self._agents.pop(task.agent, None)
        with self._engine.failed_drafts.using((self._identity, task.agent)) as failures:
            (answer,) = await self._engine.run(Job(self._identity, [task], monotonic()))
            if isinstance(answer, Refused) and (
                answer.code == "model_failed" or answer.fields.get("llm_calls")
            ):
                failures[task.fn_name] += 1
                if failures[task.fn_name] >= AUTHORING_FAILURES_MAX:
                    del failures[task.fn_name]
                    reason = f"The model's {task.fn_name} failed for several tasks, so the rest stay open."
                    raise Refused(answer.code, f"{reason} {answer.reason}", **answer.fields)
        return answer

    async def _settle(self, task: p.Assignment, answer: Answer) -> None:
        """Post how a task ended. The next claim follows at once, and so shares its write."""
        held = self._pool.pool_id, task.task_id, self._request.agent, task.fence
        courier = self._pool.courier
        if isinstance(answer, t.TaskResult):
            call, size = calls.COMPLETE.call(t.CompleteTask(*held, answer.value)), len(answer.value)
        elif answer.fields.get("throttled"):
            # The source was never asked, so this was no attempt. The next task would fare no better.
            call = self._release(task.task_id, task.fence)
            await courier.ask(call, partial(self._note_end, task, call))
            await trio.sleep_until(min(trio.current_time() + answer.fields["retry_after_s"], self._ends_at))
            return
        elif answer.code in p.TASKS_OWN_FAILURES:
            call = pools.FAIL_TASK.call(p.FailTask.after(answer, *held))
            size = len(answer.reason)
        else:
            raise answer
        with await self._pool.room(size):
            courier.post(call, partial(self._note_end, task, call))

    def _note_end(self, task: p.Assignment, call: Call, reply: Reply) -> None:
        # A stale fence means that the lease lapsed, and the task is someone else's.
        if reply.error and reply.error["code"] != "stale_fence":
            self._refusal = Refused.from_error(reply.error)
            return
        if self._fences.get(task.task_id) == task.fence:
            del self._fences[task.task_id]
        if not reply.error:
            self._done += call.op == calls.COMPLETE.name
            self._failed += call.op == pools.FAIL_TASK.name

    async def _take_next(self) -> p.Assignment | None:
        taken: list[p.Next] = []

        def note(reply: Reply) -> None:
            """Even if the lane has been cancelled, so that what it won is released."""
            if reply.error:
                self._refusal = Refused.from_error(reply.error)
                return
            taken.append(found := calls.TAKE.answer(reply))
            self._finished = found.finished
            if found.task:
                self._fences[found.task.task_id] = found.task.fence

        if not self._is_over():
            await self._pool.courier.ask(self._take, note)
        return taken[0].task if taken else None

    async def _agent(self, name: str) -> AgentState:
        if name not in self._agents:
            self._agents[name] = await self._engine.read(self._identity, name)
        return self._agents[name]

    async def _renew(self) -> None:
        request = self._request
        while True:
            await trio.sleep(request.lease_s / 3)
            for task_id, fence in self._fences.items():
                renewal = t.RenewTask(request.pool_id, task_id, request.agent, fence, request.lease_s)
                self._pool.courier.post(tasks.RENEW_TASK.call(renewal))

    def _release(self, task_id: str, fence: str) -> Call:
        return tasks.RELEASE_TASK.call(t.ReleaseTask(self._pool.pool_id, task_id, self._request.agent, fence))
