"""One agent's functions and facts, and calls on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from protocol.atl import programs
from protocol.atl.errors import AtlError, did_you_mean
from protocol.atl.limits import DEFAULT_LIMITS, Limits
from protocol.atl.runtime.calls import Compiled
from protocol.atl.runtime.failures import PROGRAM_FAILURES, explain
from protocol.atl.runtime.jsonform import to_json
from protocol.atl.runtime.state import Fetch, Finished, HostFailure, OnFact, Recall, State
from protocol.atl.runtime.tags import EXACT, Conf
from protocol.atl.runtime.values import preview
from protocol.atl.syntax.tree import Program


class Result(msgspec.Struct, gc=False):
    value: Any
    """Strict JSON data, within `Limits.result_bytes` when encoded."""
    conf: Conf
    trace: list[str]
    """This call's lines for the transcript."""
    reused: Sequence[str] = ()
    """The stipulations that were taken as they stood, with their expressions left unevaluated."""


class Checkpoint(NamedTuple):
    sources: dict[str, str]
    stipulation_count: int


class Interpreter:
    """Runs one call at a time, on the caller's thread. See the package's docstring for the callbacks."""

    def __init__(
        self,
        fetch: Fetch = lambda uris: {},
        *,
        refetch: Fetch | None = None,
        recall: Recall = lambda name: None,
        on_fact: OnFact = lambda fact: None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self._state = State(limits, fetch, refetch or fetch, recall, on_fact)
        self._sources: dict[str, str] = {}
        """By function name. It is replaced, never changed, so that a checkpoint costs nothing."""
        self._entries: dict[str, Compiled] = {}

    def define(self, source: str) -> Program:
        """Add the functions in `source`, replacing any of the same name. On `AtlError`, nothing changes."""
        program = programs.parse(source, self._state.limits)
        self.restore(dict.fromkeys(program.functions, source))
        return program

    def restore(self, sources: Mapping[str, str]) -> None:
        """Take functions defined before, each with its source. None is parsed until it is needed."""
        if any(self._sources.get(name) != source for name, source in sources.items()):
            self._sources = {**self._sources, **sources}
            self._entries.clear()

    def inherit(self, exhibits: Mapping[str, Any], stipulations: Mapping[str, Any]) -> None:
        """Take facts in transcript form, unless already held. They are not copied, checked or announced."""
        self._state.exhibits = {**exhibits, **self._state.exhibits}
        for name, value in stipulations.items():
            self._state.adopt(Finished("stipulation", name, value))

    def call(self, name: str, args: Sequence[Any] = ()) -> Result:
        """Run a function on JSON data, which is never changed.

        Raises `AtlError`, whose `trace` holds the lines written so far. Finished facts stay either way.
        """
        state = self._state
        try:
            entry = self._entries.get(name) or self._link(name)
            signature = entry.signature
            complete = len(args) == len(signature.parameters)
            value = entry.code(1, *args) if complete else entry.run(0, args, [EXACT] * len(args))
            level = +state.tag if signature.tagged else EXACT
            conf: Conf = level if type(level) is int else "x"
            # Most tasks give one number, and converting it would take as long as they did.
            is_small = (type(value) is float or type(value) is int) and -1e18 < value < 1e18
            data = value if is_small else to_json(value, state.limits, "the result", lossy=True)
        except PROGRAM_FAILURES as error:
            failure = explain(state, error)
        except HostFailure as carrier:
            state.finish_call()
            raise carrier.error from None
        else:
            reused = [*state.reused]
            return Result(data, conf, state.finish_call(), reused)
        # A new error, raised out here, lets go of the program's frames and all that they hold.
        failure = AtlError(failure.error_class, failure.message, failure.hint, failure.line)
        failure.trace = state.finish_call()
        raise failure

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._sources, len(self._state.stipulations))

    def rollback(self, checkpoint: Checkpoint) -> None:
        """Forget the functions and stipulations added since. Exhibits stay."""
        self._sources = checkpoint.sources
        self._entries.clear()
        while len(self._state.stipulations) > checkpoint.stipulation_count:
            self._state.stipulations.popitem()

    def _link(self, name: str) -> Compiled:
        if name not in self._sources:
            message = f"there is no function {preview(name)}"
            raise AtlError("runtime", message, did_you_mean(name, self._sources))
        entry = self._entries[name] = programs.compiled(name, self._sources, self._state.limits)(self._state)
        return entry
