"""A node's working copy of an agent, and the turns that tasks take on it.

The agent's account is the truth. Tasks run on the copy, and what they learnt is saved only if the account
still has the stamp that the copy had. So any node can serve any agent, and a loser runs its tasks again.
"""

import math
from functools import cached_property

import msgspec
import trio

from protocol.tasks import Counts, RunTask
from protocol.transcripts import Transcript, estimate_savings
from town.tasks.accounts import calls
from town.tasks.accounts.machine import new_stamp
from town.tasks.sandbox.state import AgentState, Change

_STREAM_GAP_S = 0.05


class WorkingCopy(AgentState):
    stamp: str = ""

    @classmethod
    def of(cls, opened: calls.Opened) -> "WorkingCopy":
        return cls(**msgspec.structs.asdict(opened.state), stamp=opened.stamp)

    @cached_property
    def unsaved(self) -> list[Change]:
        return []

    def apply(self, change: Change) -> Change:
        if kept := super().apply(change):
            self.unsaved.append(kept)
        return kept

    def to_save(self, agent: str, counts: Counts, bytes_max: int) -> calls.Save:
        """Hand over the unsaved changes. Later tasks build on them at once, and fail to save if these do."""
        changes, read_stamp = self.unsaved.copy(), self.stamp
        self.unsaved.clear()
        if any(change.programs or change.facts or change.packed or change.dropped for change in changes):
            self.stamp = new_stamp()
            counts += Counts(estimated_tokens_saved=_tokens_saved(changes))
        return calls.Save(counts, agent, read_stamp, self.stamp, changes, bytes_max)


class AgentSlot:
    def __init__(self) -> None:
        self.lock = trio.StrictFIFOLock()
        self.copy: WorkingCopy | None = None
        self.saving = 0
        self.saved_at = -math.inf
        self.shared = False
        """Whether something other than this node's tasks has ever changed the agent."""

    def knows(self, tasks: list[RunTask]) -> bool:
        """Whether the tasks can run with no model, as far as the copy can tell."""
        functions = self.copy.functions if self.copy else {}
        return all(task.source is not None or task.fn_name in functions for task in tasks)

    def can_skip_reading(self, tasks: list[RunTask]) -> bool:
        """The save checks the stamp in any case. Reading first only avoids work that must be done again."""
        if self.saving:
            return True  # The copy is ahead of the store.
        streaming = len(tasks) > 1 and trio.current_time() < self.saved_at + _STREAM_GAP_S
        return streaming and not self.shared and self.knows(tasks)


async def acquire_within(lock: trio.StrictFIFOLock, timeout_s: float) -> bool:
    """With no timer and no pass through the scheduler, unless it has to wait."""
    if timeout_s <= 0:
        return False
    try:
        lock.acquire_nowait()
    except trio.WouldBlock:
        with trio.move_on_after(timeout_s) as waiting:
            await lock.acquire()
        return not waiting.cancelled_caught
    return True


def _tokens_saved(changes: list[Change]) -> int:
    facts = [fact for change in changes for fact in change.facts]
    exhibits = {fact.name: fact for fact in facts if fact.kind == "exhibit"}
    stipulations = {fact.name: fact for fact in facts if fact.kind == "stipulation"}
    return estimate_savings(Transcript.of(exhibits, stipulations, ())).saved_tokens
