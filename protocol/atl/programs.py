"""Parsing and compiling, with the results shared by every interpreter in the process."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import lru_cache

from protocol.atl.compiler.unit import Link, compile_unit, reachable
from protocol.atl.errors import AtlError
from protocol.atl.limits import DEFAULT_LIMITS, Limits
from protocol.atl.syntax.parser import parse_program
from protocol.atl.syntax.tree import Definition, Program

# A tree takes a hundred times the memory of its source, so only small programs are worth keeping.
_CACHED_PROGRAMS = 256
_CACHED_SOURCE_CHARS = 8_000
_CACHED_NODES = 4_000
_HOST_FRAMES_PER_LEVEL = 12

_parse_cached = lru_cache(_CACHED_PROGRAMS)(parse_program)
_compile_cached = lru_cache(_CACHED_PROGRAMS)(compile_unit)


def parse(source: str, limits: Limits = DEFAULT_LIMITS, *, authored: bool = False) -> Program:
    """Raises `AtlError`. In `authored` source, which a model wrote and can repair, a warning is an error."""
    _reserve_stack(limits)
    program = (_parse_cached if len(source) <= _CACHED_SOURCE_CHARS else parse_program)(source, limits)
    if authored and program.warnings:
        first = program.warnings[0]
        raise AtlError("syntax", first.message, first.hint, first.line)
    return program


def check(source: str, limits: Limits = DEFAULT_LIMITS, *, authored: bool = False) -> Program:
    """Parse and compile without running. Raises `AtlError`; the result has `functions` and `warnings`."""
    program = parse(source, limits, authored=authored)
    if program.functions:
        compile_unit(list(program.functions.values()), limits)
    return program


def compiled(entry: str, functions: Mapping[str, Definition], limits: Limits) -> Link:
    unit = reachable(entry, functions)
    small = sum(len(function.nodes) + len(function.statements) for function in unit) <= _CACHED_NODES
    return (_compile_cached if small else compile_unit)(unit, limits)


def _reserve_stack(limits: Limits) -> None:
    """Raise Python's recursion limit far enough that ATL's own limits are met first."""
    needed = 1000 + _HOST_FRAMES_PER_LEVEL * max(limits.call_depth, 2 * limits.nesting)
    if sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)
