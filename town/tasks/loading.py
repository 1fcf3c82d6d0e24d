"""Where a task's facts come from: the fetchers, or a pool."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import trio

from protocol.atl import DEFAULT_LIMITS
from protocol.atl.runtime.jsonform import to_json
from protocol.plain import is_plain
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


class Loader:
    """It serves one task at a time, and gives that task's turn back while it waits."""

    def __init__(self, sandbox: Sandbox, turn: Turn, pool: Pool | None) -> None:
        self.pool = pool
        self.fetches = 0
        self._sandbox, self._turn = sandbox, turn
        self._setback: TryLater | None = None

    def take_setback(self) -> TryLater | None:
        """Of the fetches since the last call that may go better later, the one that asked for most time."""
        setback, self._setback = self._setback, None
        return setback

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
        if task.isolated and outcome.change and (new := _shareable(outcome.change)):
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
            self._setback = max(self._setback or setback, setback, key=lambda it: it.retry_after_s or 0)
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
