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
from protocol.atl.runtime.state import Fetch, HostFailure, OnFact, State
from protocol.atl.runtime.tags import EXACT, Conf, from_conf, to_conf, with_origin
from protocol.atl.runtime.values import preview
from protocol.atl.syntax.tree import Program


class Result(msgspec.Struct):
    value: Any
    """Strict JSON data, within `Limits.result_bytes` when encoded."""
    conf: Conf
    trace: list[str]
    """This call's lines for the transcript."""


class Checkpoint(NamedTuple):
    owners: dict[str, Program]
    stipulation_count: int


class Interpreter:
    """Runs one call at a time, on the caller's thread. See the package's docstring for the callbacks."""

    def __init__(
        self,
        fetch: Fetch = lambda uris: {},
        *,
        refetch: Fetch | None = None,
        on_fact: OnFact = lambda fact: None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self._state = State(limits, fetch, refetch or fetch, on_fact)
        self._owners: dict[str, Program] = {}
        self._entries: dict[str, Compiled] = {}

    def define(self, source: str, *, authored: bool = False) -> Program:
        """Add the functions in `source`, replacing any of the same name. On `AtlError`, nothing changes."""
        program = programs.parse(source, self._state.limits, authored=authored)
        if any(self._owners.get(name) is not program for name in program.functions):
            kept = {name: owner for name, owner in self._owners.items() if name not in program.functions}
            self._owners = kept | dict.fromkeys(program.functions, program)
            self._entries.clear()
        return program

    def knows(self, name: str) -> bool:
        return name in self._owners

    @property
    def sources(self) -> list[str]:
        """Defining these in order gives another interpreter the same functions."""
        return [program.source for program in dict.fromkeys(self._owners.values())]

    @property
    def exhibits(self) -> Mapping[str, Any]:
        return self._state.exhibits

    @property
    def stipulations(self) -> Mapping[str, Any]:
        """Those that have a JSON form, each as `{"data", "conf"}`."""
        return self._state.exported_stipulations

    def inherit(self, exhibits: Mapping[str, Any], stipulations: Mapping[str, Any]) -> None:
        """Take facts in transcript form, unless already held. They are not copied, checked or announced."""
        state = self._state
        for uri in exhibits.keys() - state.exhibits.keys():
            state.exhibits[uri] = exhibits[uri]
        for name, fact in stipulations.items():
            if name not in state.stipulations:
                tag = with_origin(from_conf(fact["conf"]), "stipulation", None)
                state.stipulations[name] = fact["data"], tag
                state.exported_stipulations[name] = fact

    def call(self, name: str, args: Sequence[Any] = ()) -> Result:
        """Run a function on JSON data, which is never changed.

        Raises `AtlError`, whose `trace` holds the lines written so far. Finished facts stay either way.
        """
        state = self._state
        try:
            entry = self._entries.get(name) or self._link(name)
            value = entry.run(0, args, [EXACT] * len(args))
            conf = to_conf(state.tag) if entry.signature.tagged else "x"
            data = to_json(value, state.limits, "the result", lossy=True)
        except PROGRAM_FAILURES as error:
            failure = explain(state, error)
        except HostFailure as carrier:
            state.finish_trace()
            raise carrier.error from None
        else:
            state.note(f"D {name} = {preview(value)} (conf {conf})")
            return Result(data, conf, state.finish_trace())
        # A new error, raised out here, lets go of the program's frames and all that they hold.
        failure = AtlError(failure.error_class, failure.message, failure.hint, failure.line)
        failure.trace = state.finish_trace()
        raise failure

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._owners, len(self._state.stipulations))

    def rollback(self, checkpoint: Checkpoint) -> list[str]:
        """Forget the functions and stipulations added since, and return those stipulations' names."""
        state = self._state
        self._owners = checkpoint.owners
        self._entries.clear()
        names = list(state.stipulations)[checkpoint.stipulation_count :]
        for name in names:
            del state.stipulations[name]
            state.exported_stipulations.pop(name, None)
        return names

    def _link(self, name: str) -> Compiled:
        if name not in self._owners:
            raise AtlError("runtime", f"there is no function {name!r}", did_you_mean(name, self._owners))
        functions = {each: owner.functions[each] for each, owner in self._owners.items()}
        entry = self._entries[name] = programs.compiled(name, functions, self._state.limits)(self._state)
        return entry
