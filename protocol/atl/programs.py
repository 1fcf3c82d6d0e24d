"""Parsing and compiling, with the results shared by every interpreter in the process."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from weakref import WeakSet

from protocol.atl.compiler.unit import Link, compile_unit
from protocol.atl.limits import DEFAULT_LIMITS, Limits
from protocol.atl.syntax.parser import parse_program
from protocol.atl.syntax.stipulations import check_stipulations
from protocol.atl.syntax.tree import Definition, Program

# A tree takes a hundred times the memory of its source, so of large programs only the latest is kept.
_CACHED_PROGRAMS = 256
_CACHED_SOURCE_CHARS = 8_000
_CACHED_NODES = 4_000
_HOST_FRAMES_PER_LEVEL = 12

_parse_cached = lru_cache(_CACHED_PROGRAMS)(parse_program)
_parse_latest = lru_cache(1)(parse_program)
_compile_cached = lru_cache(_CACHED_PROGRAMS)(compile_unit)
_checked = WeakSet[Definition]()


def parse(source: str, limits: Limits = DEFAULT_LIMITS) -> Program:
    """Raises `AtlError`."""
    program = _syntax_tree(source, limits)
    for function in program.functions.values():
        _check_once(function)
    return program


def check(source: str, limits: Limits = DEFAULT_LIMITS) -> Program:
    """Parse and compile without running. Raises `AtlError`."""
    program = parse(source, limits)
    if program.functions:
        compile_unit(list(program.functions.values()), limits, shared=False)
    return program


def compiled(entry: str, sources: Mapping[str, str], limits: Limits) -> Link:
    """`entry` with everything that it can reach. `sources` has the source of each function."""
    unit = _reachable(entry, sources, limits)
    small = sum(len(function.nodes) + len(function.statements) for function in unit) <= _CACHED_NODES
    return _compile_cached(unit, limits) if small else compile_unit(unit, limits, shared=False)


def _reachable(entry: str, sources: Mapping[str, str], limits: Limits) -> tuple[Definition, ...]:
    program_of = cache(lambda source: _syntax_tree(source, limits))
    names, seen, unit = [entry], {entry}, []
    for name in names:
        unit.append(program_of(sources[name]).functions[name])
        # One function at a time, so that a stored source with a refused `S` keeps its other functions.
        _check_once(unit[-1])
        found = [each for each in unit[-1].mentioned_names if each in sources and each not in seen]
        names += found
        seen.update(found)
    return tuple(unit)


def _syntax_tree(source: str, limits: Limits) -> Program:
    _reserve_stack(limits)
    return (_parse_cached if len(source) <= _CACHED_SOURCE_CHARS else _parse_latest)(source, limits)


def _check_once(function: Definition) -> None:
    if function not in _checked:
        check_stipulations(function)
        _checked.add(function)


def _reserve_stack(limits: Limits) -> None:
    """Raise Python's recursion limit far enough that ATL's own limits are met first."""
    needed = 1000 + _HOST_FRAMES_PER_LEVEL * max(limits.call_depth, 2 * limits.nesting)
    if sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)
