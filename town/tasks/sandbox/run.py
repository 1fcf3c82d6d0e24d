"""One call in progress, and what it has learnt so far.

The agent takes a run's facts only when the run ends, and ATL is deterministic. So a run whose worker is
lost or held up can start again on another, be given the same answers, and fetch nothing twice.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
import trio

from protocol.atl import AtlError, Conf, Limits
from protocol.atl.errors import over_limit
from protocol.atl.runtime.jsonform import to_json
from protocol.plain import is_plain
from protocol.transcripts import Fact
from town.tasks.sandbox.messages import NULL, Answer, Call, Done, Need, Program, Stipulated, encode
from town.tasks.sandbox.state import AgentState, Change

Fetch = Callable[[str, bool], Awaitable[Any]]
"""Takes a uri, and whether it is a `refetch` that must bypass caches. Raises `FetchError`, or gives JSON
data, which the agent then signs, or an exhibit's verified `Fact`, which it keeps as it is."""

FETCHES_AT_ONCE = 16
FETCHED_BYTES_MAX = 64 << 20
STIPULATED_BYTES_MAX = 1 << 20
"""For all of a task's new stipulations. They are signed in this process, while other callers wait."""

_SIGNED_INLINE_BYTES = 64 << 10
_SIGNATURE_BYTES = 256


class FetchError(Exception):
    """A uri cannot be loaded. The program sees this text and may catch it, so keep secrets out."""


class SandboxResult(msgspec.Struct):
    json: msgspec.Raw
    conf: Conf | None
    error: AtlError | None
    """If set, `value` and `conf` are `None`."""
    trace: list[str]
    change: Change | None
    """What the agent gained, after a failure too. It has been applied already."""
    fetches: int
    """How many times the fetch function was called."""
    reused: Sequence[str] = ()
    """The stipulations that it took as they stood."""

    @property
    def value(self) -> Any:
        return msgspec.json.decode(self.json)


class Run:
    # Most runs learn nothing, so these stay on the class until they are set.
    outcome: SandboxResult | None = None
    cancelled = False
    strikes = 0
    """How many workers have died under it."""
    spent_s = 0.0
    """About what starting again would cost."""
    wanted: Need | None = None
    """What the caller's task has to fetch before the run can go on."""
    answer: Answer | None = None
    defined: tuple[str, ...] = ()
    _waiter: trio.lowlevel.Task | None = None
    _fetches = _fetched_bytes = _stipulated_bytes = _refetches_given = 0

    def __init__(
        self, agent: AgentState, call: Call, encoded: bytes, timeout_s: float, since_s: float
    ) -> None:
        self.agent = agent
        self.call = call
        self.encoded = msgspec.Raw(encoded)
        self.timeout_s = timeout_s
        self.deadline_s = since_s + timeout_s
        self.stipulations: dict[str, Stipulated] = {}
        self._loaded: dict[str, Fact] = {}
        self._refetched: list[Fact | str] = []
        """Each result in order, with the reason in place of one that failed."""

    async def wait(self) -> None:
        """Return when there is an outcome, or something to fetch."""
        self._waiter = trio.lowlevel.current_task()
        await trio.lowlevel.wait_task_rescheduled(self._abort)

    def wake(self) -> None:
        if (waiter := self._waiter) is not None:
            self._waiter = None
            trio.lowlevel.reschedule(waiter)

    def _abort(self, _raise_cancel: object) -> trio.lowlevel.Abort:
        self._waiter, self.cancelled = None, True
        return trio.lowlevel.Abort.SUCCEEDED

    def rewind(self) -> None:
        self.answer, self._refetches_given = None, 0

    def stipulate(self, stipulated: Stipulated, size_bytes: int) -> None:
        """Raises `AtlError`. A run that starts again repeats its stipulations, which count once."""
        if stipulated.name not in self.stipulations:
            self._stipulated_bytes += size_bytes + _SIGNATURE_BYTES
            if self._stipulated_bytes > STIPULATED_BYTES_MAX:
                raise over_limit("what one task stipulates", STIPULATED_BYTES_MAX, "bytes")
        self.stipulations[stipulated.name] = stipulated

    def answer_from_memory(self, need: Need, failures: dict[str, str]) -> Answer | None:
        """`None` if something has yet to be fetched."""
        key, [name, *_] = self.agent.key, need.names
        if need.how == "recall":
            return Answer(key, stipulation=self.agent.stipulation(name))
        if need.how == "load":
            exhibits = {uri: fact.json for uri in need.names if (fact := self._exhibit(uri))}
            complete = all(uri in exhibits or uri in failures for uri in need.names)
            return Answer(key, exhibits, failures) if complete else None
        if self._refetches_given == len(self._refetched):
            return None
        result = self._refetched[self._refetches_given]
        self._refetches_given += 1
        return (
            Answer(key, {}, {name: result}) if isinstance(result, str) else Answer(key, {name: result.json})
        )

    async def fetch(self, need: Need, fetch: Fetch, limits: Limits) -> dict[str, str]:
        """Fetch what is missing, and return why each failure failed. If cancelled, the successes are kept."""
        failures: dict[str, str] = {}
        if need.how == "refetch":
            self._refetched.append(await self._fetch_one(need.names[0], True, fetch, limits))
            return failures

        async def load(uri: str) -> None:
            result = await self._fetch_one(uri, False, fetch, limits)
            if isinstance(result, str):
                failures[uri] = result
            else:
                self._loaded[uri] = result

        await _for_each([uri for uri in need.names if not self._exhibit(uri)], load)
        return failures

    async def _fetch_one(self, uri: str, fresh: bool, fetch: Fetch, limits: Limits) -> Fact | str:
        self._fetches += 1
        try:
            found = await fetch(uri, fresh)
            if not isinstance(found, Fact):
                found = await self._signed(uri, found, limits)
        except FetchError as error:
            return str(error).encode(errors="backslashreplace").decode()
        except AtlError as error:
            if not error.catchable:
                raise
            return error.message
        self._fetched_bytes += len(encode(found))
        if self._fetched_bytes > FETCHED_BYTES_MAX:
            raise over_limit("what one task fetches", FETCHED_BYTES_MAX, "bytes")
        return found

    async def _signed(self, uri: str, value: Any, limits: Limits) -> Fact:
        def sign() -> Fact:
            return self.agent.sign("exhibit", uri, to_json(value, limits, "the fetched value"))

        if is_plain(value, limits.nesting, _SIGNED_INLINE_BYTES):
            return sign()
        return await trio.to_thread.run_sync(sign, abandon_on_cancel=True)

    def _exhibit(self, uri: str) -> Fact | None:
        return self._loaded.get(uri) or self.agent.facts.exhibits.get(uri)

    def conclude(self, done: Done) -> None:
        """Give the agent what was learnt, and the caller its outcome."""
        error = AtlError(*done.error) if done.error else None
        if error:
            error.trace = done.trace
            done.trace.append(f"! {error}")
        change = self._change(done.trace, withdrawn=self.call.authored and error is not None)
        kept = change and self.agent.apply(change)
        self.outcome = SandboxResult(
            done.value, done.conf, error, done.trace, kept or None, self._fetches, done.reused
        )
        self.wake()

    def _change(self, trace: list[str], *, withdrawn: bool) -> Change | None:
        # Running one task over and over should not push everything else out of the transcript.
        repeats = not trace or self.agent.facts.lines[-len(trace) :] == trace
        if repeats and not (self._fetches or self.stipulations or self.defined):
            return None
        refetched = {fact.name: fact for fact in self._refetched if isinstance(fact, Fact)}
        change = Change([], list((self._loaded | refetched).values()), list(refetched), {}, trace)
        if withdrawn:
            return change
        if self.defined and self.call.source is not None:
            change.programs.append(Program(self.call.source, self.defined))
        for name, fact in self.stipulations.items():
            if fact.value != NULL:
                change.facts.append(self.agent.sign("stipulation", name, msgspec.json.decode(fact.value)))
            if fact.packed != NULL:
                change.packed[name] = fact.packed
        return change


async def _for_each(uris: list[str], load: Callable[[str], Awaitable[None]]) -> None:
    """Load a few at a time. The first exception stops the rest, and comes out as itself."""
    if len(uris) == 1:
        await load(uris[0])
        return
    remaining = iter(uris)

    async def work() -> None:
        for uri in remaining:
            await load(uri)
            await trio.lowlevel.checkpoint()

    try:
        async with trio.open_nursery() as nursery:
            for _ in uris[:FETCHES_AT_ONCE]:
                nursery.start_soon(work)
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None
