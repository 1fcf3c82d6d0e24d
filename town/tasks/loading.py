"""Where a task's facts come from: the fetchers, or a pool."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import trio

from protocol.atl import DEFAULT_LIMITS, AtlError
from protocol.atl.runtime.jsonform import to_json
from protocol.plain import is_plain
from protocol.refusals import Refused
from protocol.tasks import RunTask
from protocol.transcripts import Fact
from town.coordinator.admissions import Offer
from town.coordinator.pools import calls
from town.tasks.places import Turn
from town.tasks.pools import Pool
from town.tasks.sandbox.fetchers import Expiring, TryLater
from town.tasks.sandbox.messages import Call, Program
from town.tasks.sandbox.pool import Sandbox
from town.tasks.sandbox.run import SandboxResult
from town.tasks.sandbox.state import AgentState, Change

_SIGNED_INLINE_BYTES = 64 << 10
_INLINE_INTEGER_BITS = 64


def failure(error: AtlError, task: RunTask, llm_calls: int = 0) -> Refused:
    """ATL is deterministic, so of its own failures only a limit is worth another try."""
    retry = error.error_class == "limit"
    return Refused(
        "task_failed", f"{error}", task_id=task.task_id, **error.to_json(), llm_calls=llm_calls, retry=retry
    )


class Loader:
    """It serves one task at a time, and gives that task's turn back while it waits."""

    def __init__(self, sandbox: Sandbox, turn: Turn, pool: Pool | None) -> None:
        self.pool = pool
        self.fetches = 0
        self._sandbox, self._turn = sandbox, turn
        self._setbacks: list[TryLater] = []

    def failure_of(self, task: RunTask, error: AtlError | None, llm_calls: int = 0) -> Refused | None:
        """How the task that has just ended failed, if it did, and whether to try it again."""
        setbacks, self._setbacks = self._setbacks, []
        unsent = [it for it in setbacks if not it.was_sent]
        if unsent and not error:
            # The program caught what was only the town's own pacing, so its value is not the true one.
            error = AtlError("limit", f"a fetch was not sent: {unsent[0]}")
        if not error:
            return None
        refusal = failure(error, task, llm_calls)
        if setbacks:
            refusal.fields["retry"] = True
        if waits_s := [it.retry_after_s for it in setbacks if it.retry_after_s is not None]:
            refusal.fields["retry_after_s"] = max(waits_s)
        if unsent:
            refusal.fields["throttled"] = True
        return refusal

    async def fetch(self, agent: AgentState, ttl_s: float | None, uri: str, fresh: bool) -> Fact:
        outside = partial(self._fetch_outside, agent, uri, fresh, ttl_s)
        self._turn.give_back()
        try:
            fact = await (outside(None) if self.pool is None else self.pool.load(uri, fresh, outside))
        finally:
            await self._turn.take_within(float("inf"))  # The task's own deadline ends the wait.
        agent.note_expiry(fact)
        return fact

    async def run_in_pool(
        self,
        agent: AgentState,
        programs: Sequence[Program],
        task: RunTask,
        call: Call,
        timeout_s: float,
        since_s: float,
    ) -> SandboxResult:
        """Run on a stand-in that holds no exhibits, so each comes from the pool as it is now.

        The agent is left as it was. An isolated task's stipulations are the pool's too.
        """
        assert self.pool is not None
        sources = [call.source or "", *(program.source for program in programs)]
        names = [name for source in sources for name in _stipulated_in(source)]
        stand_in = agent.stand_in(programs, [] if task.isolated else names)
        if task.isolated and names:
            held = await self.pool.call(calls.STIPULATIONS, calls.Names(names))
            stand_in.facts.add(held.facts)
            stand_in.ttl_s = held.ttl_s
        run = self._sandbox.start(stand_in, call, timeout_s, since_s)
        outcome = await self._sandbox.finish(run, partial(self.fetch, stand_in, task.ttl_s))
        # What a failed task stipulated, or what rests on a passing failure, must not stand for every task.
        is_sound = not (outcome.error or self._setbacks)
        if task.isolated and is_sound and outcome.change and (new := _shareable(outcome.change)):
            await self.pool.merge(Offer(new, []))
        return outcome

    async def _fetch_outside(
        self, agent: AgentState, uri: str, fresh: bool, tasks_ttl_s: float | None, pools_ttl_s: float | None
    ) -> Fact:
        self.fetches += 1
        try:
            found = await self._sandbox.fetch(uri, fresh)
        except TryLater as setback:
            self.fetches -= not setback.was_sent
            self._setbacks.append(setback)
            raise
        value, own_ttl_s = found if isinstance(found, Expiring) else (found, None)
        ttl_s = min([it for it in (own_ttl_s, tasks_ttl_s, pools_ttl_s) if it is not None], default=None)
        if is_plain(value, DEFAULT_LIMITS.nesting, _SIGNED_INLINE_BYTES, _INLINE_INTEGER_BITS):
            with suppress(UnicodeError):  # `to_json` has the words for that.
                return agent.sign("exhibit", uri, value, ttl_s)
        return await trio.to_thread.run_sync(_signed, agent, uri, value, ttl_s, abandon_on_cancel=True)


def _signed(agent: AgentState, uri: str, value: Any, ttl_s: float | None) -> Fact:
    return agent.sign("exhibit", uri, to_json(value, DEFAULT_LIMITS, "the fetched value"), ttl_s)


def _shareable(change: Change) -> list[Fact]:
    """A stipulation that JSON would alter is worked out by each task, so that all get the same."""
    return [fact for fact in change.facts if fact.kind == "stipulation" and fact.name not in change.packed]


@lru_cache(maxsize=256)
def _stipulated_in(source: str) -> list[str]:
    """Every name that the source may stipulate, and perhaps a few more."""
    return re.findall(r"\bS\s+(\w+)", source)
