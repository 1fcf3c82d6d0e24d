"""One try at some of an agent's tasks, on its working copy: running the known, and authoring the rest."""

import logging
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from time import monotonic
from typing import Any

from protocol.atl import DEFAULT_LIMITS, AtlError
from protocol.atl.runtime.jsonform import to_json
from protocol.refusals import Refused
from protocol.tasks import Counts, RunTask, TaskResult
from protocol.transcripts import Fact
from town.agents.models import Meter, Model, ModelError, Tokens
from town.coordinator.scopes import Scopes
from town.tasks.authoring import Wanted, author
from town.tasks.limits import SpendLimits, TenantLimits
from town.tasks.places import Turn
from town.tasks.pools import Pool
from town.tasks.sandbox.messages import Call
from town.tasks.sandbox.pool import Sandbox
from town.tasks.sandbox.run import SandboxResult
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


@dataclass(frozen=True)
class Job:
    """Tasks that came together, with the same agent, pool and timeout. They run in order."""

    identity: str
    tasks: list[RunTask]
    since_s: float
    """On the monotonic clock."""


def failure(error: AtlError, task: RunTask, llm_calls: int = 0) -> Refused:
    return Refused("task_failed", f"{error}", task_id=task.task_id, **error.to_json(), llm_calls=llm_calls)


class Attempt:
    def __init__(self, shop: Workshop, job: Job, turn: Turn) -> None:
        self.answers: list[Answer] = []
        self._shop, self._job, self._turn = shop, job, turn
        self._meter = Meter()
        self._fetches = self._fetches_told = self._authored = 0
        pool_id = job.tasks[0].pool_id
        self._pool = None if pool_id is None else Pool(shop.scopes, shop.limits, job.identity, pool_id)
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
            len(self.answers), failed, self._authored, meter.llm_calls, used.input, used.output, self._fetches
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
        """Answer every task. Raises `Refused` if the store fails."""
        tasks = self._job.tasks
        try:
            while len(self.answers) < len(tasks):
                rest = islice(tasks, len(self.answers), None)
                known = list(
                    takewhile(lambda it: it.source is not None or it.fn_name in agent.functions, rest)
                )
                if not known:
                    self.answers.append(await self._author(agent, tasks[len(self.answers)]))
                elif await self._turn.take_within(self.left_s):
                    await self._run_known(agent, known)
                else:
                    self.run_out_of_time()
        finally:
            self._turn.give_back()

    async def _run_known(self, agent: WorkingCopy, tasks: list[RunTask]) -> None:
        sandbox, fetch, since_s = self._shop.sandbox, partial(self._fetch, agent), self._job.since_s
        calls = (Call(task.fn_name, task.args, task.source, False) for task in tasks)
        runs = [sandbox.start(agent, call, self.timeout_s, since_s) for call in calls]
        try:
            for task, run in zip(tasks, runs, strict=True):
                self.answers.append(self._answer(task, run.outcome or await sandbox.finish(run, fetch)))
        except BaseException:
            for run in runs:
                sandbox.abandon(run)
            raise

    async def _author(self, agent: WorkingCopy, task: RunTask) -> Answer:
        shop, before, trials = self._shop, copy(self._meter), list[SandboxResult]()
        self.timeout_s = shop.limits.timeout_s(task.timeout_s, authoring=True)

        async def trial(source: str) -> None:
            if not await self._turn.take_within(self.left_s):
                raise AtlError("limit", f"the task did not start within {self.timeout_s:g} s")
            # A draft that loops must not have the whole of the time that was meant for the model.
            timeout_s = min(self.left_s, shop.limits.timeout_s(task.timeout_s))
            run = partial(shop.sandbox.run, agent, task.fn_name, task.args, source=source, authored=True)
            trials.append(await run(timeout_s=timeout_s, fetch=partial(self._fetch, agent)))
            self._turn.give_back()
            if trials[-1].error:
                raise trials[-1].error

        self._turn.give_back()
        model, known = CappedModel(shop.model, shop.scopes, shop.spend, self._job.identity), agent.functions
        try:
            await author(model, _wanted(task), self._meter, timeout_s=self.left_s, trial=trial, known=known)
        except AtlError as error:
            return failure(error, task, self._meter.llm_calls - before.llm_calls)
        except ModelError as error:
            logger.warning("the model failed: %s %s", error, error.provider_said)
            return Refused("model_failed", f"The model failed: {error}", category=error.category)
        except Refused as refusal:
            return refusal
        finally:
            self._authored += self._meter != before
        used, llm_calls = self._meter.reported - before.reported, self._meter.llm_calls - before.llm_calls
        return self._answer(task, trials[-1], llm_calls, used)

    def _answer(
        self, task: RunTask, outcome: SandboxResult, llm_calls: int = 0, used: Tokens = _NO_TOKENS
    ) -> Answer:
        fetches, self._fetches_told = self._fetches - self._fetches_told, self._fetches
        if outcome.error:
            return failure(outcome.error, task)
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
        )

    async def _fetch(self, agent: WorkingCopy, uri: str, fresh: bool) -> Any:
        async def fetch_and_sign() -> Fact:
            found = await self._fetch_outside(uri, False)
            return agent.sign("exhibit", uri, to_json(found, DEFAULT_LIMITS, "the fetched value"))

        self._turn.give_back()
        try:
            if self._pool is None or fresh:
                return await self._fetch_outside(uri, fresh)
            return await self._pool.load(uri, fetch_and_sign)
        finally:
            await self._turn.take_within(self.left_s)

    async def _fetch_outside(self, uri: str, fresh: bool) -> Any:
        self._fetches += 1
        return await self._shop.sandbox.fetch(uri, fresh)


def _wanted(task: RunTask) -> Wanted:
    names = task.arg_names or [f"arg{number}" for number in range(1, len(task.args) + 1)]
    if len(names) != len(task.args):
        reason = f"There are {len(names)} arg_names and {len(task.args)} args. Give a value for each name."
        raise Refused("invalid_request", reason, loc=["body", "args"])
    return Wanted(task.fn_name, names, task.kind, task.description)
