"""Python's exceptions as ATL errors, placed on the program's own lines."""

from __future__ import annotations

import re
from traceback import walk_tb
from typing import NamedTuple

from protocol.atl.errors import OUT_OF_MEMORY, AtlError
from protocol.atl.runtime.state import State
from protocol.atl.runtime.values import preview
from protocol.atl.syntax.tree import Objection

PROGRAM_FAILURES = (
    *(AtlError, ArithmeticError, LookupError, NameError, TypeError, ValueError),
    *(MemoryError, RecursionError),
)
"""Whatever a program can cause. Any other exception is our own bug, and is left to crash."""

SOURCE_MAP = "source_map"
"""The global under which compiled code keeps its `SourceMap`."""

_MESSAGE_CHARS = 300
_WRONG_RECEIVER = re.compile(r"descriptor '(\w+)' for 'str' objects doesn't apply to a '(\w+)' object")
_OUR_QUALIFIER = re.compile(r"^[\w.<>]*(?:<locals>|Guards|State)\.[\w<>]+\(\)")


class OpenObjection(NamedTuple):
    """A stack of objections that await a ruling, innermost first. `flag` holds whether it was triggered."""

    objection: Objection
    flag: str
    outer: OpenObjection | None
    depth: int


class Place(NamedTuple):
    line: int
    objections: OpenObjection | None


class SourceMap(NamedTuple):
    places: list[Place]
    """For each generated line."""
    names: dict[str, str]
    """The program's name for each generated variable."""


def explain(state: State, error: BaseException, still_open: int = 0) -> AtlError:
    """`error` as an `AtlError`. The trace gets the objections it abandons: all but the first `still_open`."""
    stack = [
        (source_map, source_map.places[line - 1])
        for frame, line in walk_tb(error.__traceback__)
        if line and isinstance(source_map := frame.f_globals.get(SOURCE_MAP), SourceMap)
    ]
    failure = _translate(error, stack[-1][0].names if stack else {})
    if stack and failure.line is None:
        failure.line = stack[-1][1].line
    for index, (_, place) in reversed(list(enumerate(stack))):
        entry = place.objections
        while entry and entry.depth > (0 if index else still_open):
            state.note(f"#{entry.objection.line} O:{entry.objection.reason} abandoned")
            entry = entry.outer
    return failure


def is_catchable(error: BaseException) -> bool:
    if isinstance(error, AtlError):
        return error.catchable
    return not isinstance(error, MemoryError | RecursionError)


def _translate(error: BaseException, names: dict[str, str]) -> AtlError:
    match error:
        case AtlError():
            return error
        case MemoryError():
            return AtlError("limit", OUT_OF_MEMORY)
        case RecursionError():
            return AtlError("limit", "calls or values are nested too deeply")
        case NameError():
            name = names[str(error).split("'")[1]]
            return AtlError("runtime", f"{name!r} has no value yet", f"Bind it first: 'Q {name} = ...'.")
        case KeyError(args=(key,)):
            return AtlError("runtime", f"there is no key {preview(key)}", "Test with 'in', or use .get().")
        case OverflowError():
            return AtlError("runtime", "a number is too large for this operation")
    message = _WRONG_RECEIVER.sub(r"\1() takes a string, not \2", str(error)[:_MESSAGE_CHARS])
    hint = "Convert numbers with str() first." if "concatenate str" in message else None
    return AtlError("runtime", _OUR_QUALIFIER.sub("the library function", message), hint)
