"""One try at some of an agent's tasks, on its working copy: running the known, and authoring the rest."""

import logging
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from time import monotonic

from protocol.atl import AtlError
from protocol.refusals import Refused
from protocol.tasks import Counts, RunTask, TaskResult
from town.agents.models import Meter, Model, ModelError, Tokens
from town.coordinator.scopes import Scopes
from town.tasks.authoring import Wanted, author
from town.tasks.limits import SpendLimits, TenantLimits
from town.tasks.loading import Loader, failure
from town.tasks.places import Turn
from town.tasks.pools import Pools
from town.tasks.sandbox.messages import Call
from town.tasks.sandbox.pool import Sandbox
from town.tasks.sandbox.run import SandboxResult
from town.tasks.sandbox.state import Change
from town.tasks.spending import CappedModel
from town.tasks.working_copies import AgentSlot, WorkingCopy, acquire_within

Answer = TaskResult | Refused

_NO_TOKENS = Tokens()

logger = logging.getLogger("town.tasks")


@dataclass(frozen=True)
class Workshop:
    """What all of a node's tasks share."""

    scopes: Scopes
    sandbox: Sandbox
    model: Model
    limits: TenantLimits
    spend: SpendLimits
    pools: Pools


@dataclass(frozen=True)
class Job:
    """Tasks that came together, with the same agent, pool and timeout. They run in order."""

    identity: str
    tasks: list[RunTask]
    since_s: float
    """On the monotonic clock."""


class Attempt:
    def __init__(self, shop: Workshop, job: Job, turn: Turn) -> None:
        self.answers: list[Answer] = []
        self._shop, self._job, self._turn = shop, job, turn
        self._meter = Meter()
        self._fetches_told = self._authored = 0
        self._loader = Loader(shop.sandbox, turn, None)
        self.timeout_s = shop.limits.timeout_s(job.tasks[0].timeout_s)

    @property
    def left_s(self) -> float:
        return self._job.since_s + self.timeout_s - monotonic()

    @property
    def counts(self) -> Counts:
        """Right at any moment, since a caller that hangs up is metered too."""
        failed = sum([type(answer) is Refused for answer in self.answers])
        meter, used = self._meter, self._meter.reported
        return Counts(
            len(self.answers),
            failed,
            self._authored,
            meter.llm_calls,
            used.input,
            used.output,
            self._loader.fetches,
        )

    async def wait_for(self, slot: AgentSlot) -> bool:
        """Take its lock, unless time runs out. The task ahead may be having this one's function written."""
        if slot.knows(self._job.tasks):
            return await acquire_within(slot.lock, self.left_s)
        usual_s = self.timeout_s
        self.timeout_s = self._shop.limits.timeout_s(self._job.tasks[0].timeout_s, authoring=True)
        if acquired := await acquire_within(slot.lock, self.left_s):
            self.timeout_s = min(self.timeout_s, usual_s + round(monotonic() - self._job.since_s, 1))
        return acquired

    def run_out_of_time(self) -> None:
        hint = "It was waiting for this key's other tasks."
        error = AtlError("limit", f"the task did not start within {self.timeout_s:g} s", hint)
        self.answers += [failure(error, task) for task in self._job.tasks[len(self.answers) :]]

    async def run(self, agent: WorkingCopy) -> None:
        """Answer every task. Raises `Refused` if the store fails, or the pool is closed to them."""
        if (pool_id := self._job.tasks[0].pool_id) is None:
            await self._run(agent)
            return
        async with self._shop.pools.open(self._job.identity, pool_id) as pool, pool.loading():
            self._loader.pool = pool
            await self._run(agent)

    async def _run(self, agent: WorkingCopy) -> None:
        tasks = self._job.tasks
        try:
            while len(self.answers) < len(tasks):
                rest = islice(tasks, len(self.answers), None)
                known = list(
                    takewhile(lambda it: it.source is not None or it.fn_name in agent.functions, rest)
                )
                if not known:
                    self.answers.append(await self._author(agent, tasks[len(self.answers)]))
                elif not await self._turn.take_within(self.left_s):
                    self.run_out_of_time()
                elif self._loader.pool is None:
                    await self._run_together(agent, known)
                else:
                    for task in known:
                        call = Call(task.fn_name, task.args, task.source, False)
                        outcome = await self._run_one(agent, task, call, self.timeout_s, self._job.since_s)
                        self.answers.append(self._answer(task, outcome))
        finally:
            self._turn.give_back()

    async def _run_together(self, agent: WorkingCopy, tasks: list[RunTask]) -> None:
        sandbox, since_s = self._shop.sandbox, self._job.since_s
        calls = (Call(task.fn_name, task.args, task.source, False) for task in tasks)
        runs = [sandbox.start(agent, call, self.timeout_s, since_s) for call in calls]
        try:
            for task, run in zip(tasks, runs, strict=True):
                if (outcome := run.outcome) is None:
                    outcome = await sandbox.finish(run, partial(self._loader.fetch, agent, task.ttl_s))
                    agent.drop_expired()
                self.answers.append(self._answer(task, outcome))
        except BaseException:
            for run in runs:
                sandbox.abandon(run)
            raise

    async def _run_one(
        self, agent: WorkingCopy, task: RunTask, call: Call, timeout_s: float, since_s: float
    ) -> SandboxResult:
        sandbox, loader = self._shop.sandbox, self._loader
        if loader.pool is None:
            run = sandbox.start(agent, call, timeout_s, since_s)
            return await sandbox.finish(run, partial(loader.fetch, agent, task.ttl_s))
        agent.drop_expired()
        outcome = await loader.run_in_pool(agent, agent.programs, task, call, timeout_s, since_s)
        if outcome.change:
            agent.apply(Change(outcome.change.programs) if task.isolated else _news(agent, outcome.change))
        return outcome

    async def _author(self, agent: WorkingCopy, task: RunTask) -> Answer:
        shop, before, trials = self._shop, copy(self._meter), list[SandboxResult]()
        self.timeout_s = shop.limits.timeout_s(task.timeout_s, authoring=True)

        async def trial(source: str) -> None:
            if not await self._turn.take_within(self.left_s):
                raise AtlError("limit", f"the task did not start within {self.timeout_s:g} s")
            # A draft that loops must not have the whole of the time that was meant for the model.
            timeout_s = min(self.left_s, shop.limits.timeout_s(task.timeout_s))
            call = Call(task.fn_name, task.args, source, True)
            trials.append(await self._run_one(agent, task, call, timeout_s, monotonic()))
            self._turn.give_back()
            if trials[-1].error:
                raise trials[-1].error

        self._turn.give_back()
        model, known = CappedModel(shop.model, shop.scopes, shop.spend, self._job.identity), agent.functions
        try:
            written = await author(
                model, _wanted(task), self._meter, timeout_s=self.left_s, trial=trial, known=known
            )
        except AtlError as error:
            failed = self._loader.failure_of(task, error, self._meter.llm_calls - before.llm_calls)
            assert failed is not None
            return failed
        except ModelError as error:
            logger.warning("the model failed: %s %s", error, error.provider_said)
            return Refused("model_failed", f"The model failed: {error}", category=error.category)
        except Refused as refusal:
            return refusal
        finally:
            self._authored += self._meter != before
        used, llm_calls = self._meter.reported - before.reported, self._meter.llm_calls - before.llm_calls
        return self._answer(task, trials[-1], llm_calls, used, written.source)

    def _answer(
        self,
        task: RunTask,
        outcome: SandboxResult,
        llm_calls: int = 0,
        used: Tokens = _NO_TOKENS,
        source: str | None = None,
    ) -> Answer:
        fetches, self._fetches_told = self._loader.fetches - self._fetches_told, self._loader.fetches
        if refusal := self._loader.failure_of(task, outcome.error):
            return refusal
        assert outcome.conf is not None
        return TaskResult(
            task.task_id,
            outcome.json,
            outcome.conf,
            llm_calls,
            used.input,
            used.output,
            fetches,
            list(outcome.reused),
            source,
        )


def _news(agent: WorkingCopy, change: Change) -> Change:
    """What a stand-in learnt and its agent lacks. The pool's exhibits replace the agent's."""
    facts = [fact for fact in change.facts if agent.facts.of_kind(fact.kind).get(fact.name) != fact]
    replaced = [fact.name for fact in facts if fact.kind == "exhibit" and fact.name in agent.facts.exhibits]
    repeats = not facts and agent.facts.lines[-len(change.lines) :] == change.lines
    return Change(change.programs, facts, replaced, change.packed, [] if repeats else change.lines)


def _wanted(task: RunTask) -> Wanted:
    names = task.arg_names or [f"arg{number}" for number in range(1, len(task.args) + 1)]
    if len(names) != len(task.args):
        reason = f"There are {len(names)} arg_names and {len(task.args)} args. Give a value for each name."
        raise Refused("invalid_request", reason, loc=["body", "args"])
    return Wanted(task.fn_name, names, task.kind, task.description)
