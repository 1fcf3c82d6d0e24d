"""Running a job to the point where its answers are true in the store."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from actors import open_background
from protocol.refusals import Refused
from protocol.tasks import Counts, RunTask
from town.tasks.accounts import calls
from town.tasks.accounts.machine import AccountMachine
from town.tasks.attempt import Answer, Attempt, Job, Workshop
from town.tasks.kept import Kept
from town.tasks.places import Places, Turn
from town.tasks.sandbox.state import AgentState
from town.tasks.working_copies import AgentSlot, WorkingCopy

Observer = Callable[[str, RunTask, Answer], object]
"""Takes the identity, a task and its answer, once that is saved. A value is still `Raw`.

It must not wait or raise.
"""


class Engine:
    """Get one from `open_engine`."""

    def __init__(self, shop: Workshop, nursery: trio.Nursery) -> None:
        self.shop = shop
        self.observers: list[Observer] = []
        self._slots = Kept[tuple[str, str], AgentSlot](AgentSlot)
        self._places = Places(shop.limits.parallel_agents)
        self.failed_drafts = Kept[tuple[str, str], Counter[str]](Counter)
        """For each identity and agent, how often a model has lately failed to write each queued function."""
        nursery.start_soon(self._slots.forget_the_idle)
        nursery.start_soon(self.failed_drafts.forget_the_idle)

    @property
    def agents_in_memory(self) -> int:
        return len(self._slots)

    def forget(self, identity: str, agent: str) -> None:
        """Let go of an agent that has been deleted."""
        self._slots.forget((identity, agent))

    def turn_for(self, identity: str) -> Turn:
        return Turn(self._places, identity)

    async def read(self, identity: str, agent: str) -> AgentState:
        """An agent's key and functions, as they are in the store. A new name makes one. Raises `Refused`."""
        request = calls.Borrow(agent, self.shop.limits.agents)
        return await self.shop.scopes.call(AccountMachine, identity, calls.BORROW, request)

    async def meter(self, identity: str, counts: Counts) -> None:
        await self._save(identity, calls.Save(counts))

    async def run(self, job: Job) -> list[Answer]:
        """One answer for each task. If cancelled, the tasks stop, and what was finished or spent is saved."""
        turn = self.turn_for(job.identity)
        with self._slots.using((job.identity, job.tasks[0].agent)) as slot:
            try:
                while not await self._try(job, slot, attempt := Attempt(self.shop, job, turn)):
                    pass
                answers = attempt.answers
            except Refused as refusal:
                answers = [refusal] * len(job.tasks)
        for observe in self.observers:
            for task, answer in zip(job.tasks, answers, strict=True):
                observe(job.identity, task, answer)
        return answers

    async def _try(self, job: Job, slot: AgentSlot, attempt: Attempt) -> bool:
        """False if another node changed the agent meanwhile."""
        if not await attempt.wait_for(slot):
            attempt.run_out_of_time()
            return await self._save(job.identity, calls.Save(attempt.counts))
        copy = None
        try:
            copy = await self._current_copy(job, slot)
            await attempt.run(copy)
        finally:
            # The next job runs while this one's write is on its way.
            slot.lock.release()
            saved = copy is not None and await self._save_copy(job, slot, copy, attempt)
        return saved

    async def _current_copy(self, job: Job, slot: AgentSlot) -> WorkingCopy:
        if (copy := slot.copy) is None or not self._can_skip_reading(job, slot):
            request = calls.Open(job.tasks[0].agent, copy.stamp if copy else None, self.shop.limits.agents)
            if opened := await self.shop.scopes.call(AccountMachine, job.identity, calls.OPEN, request):
                slot.shared |= copy is not None
                copy = slot.copy = WorkingCopy.of(opened)
        assert copy is not None
        return copy

    def _can_skip_reading(self, job: Job, slot: AgentSlot) -> bool:
        return slot.can_skip_reading(job.tasks)

    async def _save_copy(self, job: Job, slot: AgentSlot, copy: WorkingCopy, attempt: Attempt) -> bool:
        saved = False
        slot.saving += 1
        try:
            save = copy.to_save(job.tasks[0].agent, attempt.counts, self.shop.limits.stored_bytes)
            saved = await self._save(job.identity, save)
        finally:
            slot.saving -= 1
            slot.saved_at = trio.current_time()
            if not saved and slot.copy is copy:
                slot.copy, slot.shared = None, True
        return saved

    async def _save(self, identity: str, save: calls.Save) -> bool:
        with trio.CancelScope(shield=True):
            saved = await self.shop.scopes.call(AccountMachine, identity, calls.SAVE, save)
        return saved  # noqa: RET504 - mypy thinks that the scope may swallow a return


@asynccontextmanager
async def open_engine(shop: Workshop) -> AsyncIterator[Engine]:
    async with open_background() as nursery:
        yield Engine(shop, nursery)
