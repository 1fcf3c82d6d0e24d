"""An entry function and everything it can reach, compiled together."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from protocol.atl.compiler.builder import Builder, Callee, Value
from protocol.atl.compiler.expressions import RULES, function_named
from protocol.atl.compiler.statements import Statements
from protocol.atl.compiler.writer import Writer
from protocol.atl.errors import AtlError, LoopCapReached
from protocol.atl.limits import Limits
from protocol.atl.runtime.calls import OMITTED, Compiled, Fetching, Signature, call
from protocol.atl.runtime.failures import PROGRAM_FAILURES, Place, explain, is_catchable
from protocol.atl.runtime.library import library_for
from protocol.atl.runtime.state import State, describe
from protocol.atl.runtime.tags import EXACT, TAG_NAMES, Fetched, read_tag, recorded_as, unless_key_differs
from protocol.atl.runtime.values import Set, preview
from protocol.atl.syntax import tree
from protocol.atl.syntax.whitelist import FETCHING_NAMES

Link = Callable[[State], Compiled]
"""Gives the entry function, bound to one agent's state. The bytecode is shared."""

_OPTIMISTIC_PASSES = 4


def compile_unit(functions: Sequence[tree.Definition], limits: Limits, *, shared: bool = True) -> Link:
    """The first of `functions` is the entry. Raises `AtlError` (`limit`) if one is nested too deeply.

    Unless `shared`, it can be linked to one state only. Its functions are then globals, since Python takes
    quadratic time to compile many closures side by side.
    """
    link: Link = write_unit(functions, limits, shared=shared).execute()["link"]
    return link


def write_unit(functions: Sequence[tree.Definition], limits: Limits, *, shared: bool = True) -> Writer:
    statements = [statement for function in functions for statement in function.statements]
    fields = {node.attr for each in functions for node in each.nodes if isinstance(node, ast.Attribute)}
    # A stipulation may come from any program, and may hand a lambda to any other.
    stipulates = any(isinstance(statement, tree.Stipulation) for statement in statements)
    tagged = (
        stipulates
        or "kind" in fields
        or any(not FETCHING_NAMES.isdisjoint(function.mentioned_names) for function in functions)
        or any(isinstance(each, tree.Assertion) and each.conf not in (None, EXACT) for each in statements)
    )
    out = Writer(_helpers(limits))
    origins = tagged and (stipulates or not TAG_NAMES.isdisjoint(fields))
    builder = Builder(out, limits, RULES, tagged=tagged, origins=origins)
    for function in functions:
        optional = frozenset(name for name, default in function.parameters.items() if default)
        signature = Signature(function.name, tuple(function.parameters), optional, tagged)
        builder.callees[function.name] = Callee(out.fresh("f"), out.fresh("g"), signature)
    entry = builder.callees[functions[0].name].value
    # Either way one block is open, so that Python's limit on nesting is met at the same place.
    with out.block("def link(rt)" if shared else "if True"):
        for function in functions:
            _write_function(builder, function)
        out.emit(f"return {entry}" if shared else f"def link(state): global rt; rt = state; return {entry}")
    return out


def _write_function(builder: Builder, function: tree.Definition) -> None:
    out, callee = builder.out, builder.callees[function.name]
    out.place = Place(function.line, None)
    with builder.inner_scope():
        parameters = [builder.declare_parameter(name) for name in function.parameters]
        with builder.function(callee.code, parameters):
            if any(isinstance(statement, tree.Binding) for statement in function.statements):
                # `extend` trusts reference counts, and Python 3.14 lends arguments without counting them.
                out.store(f"({''.join(f'{each.code}, ' for each in parameters)})")
            _write_defaults(builder, function)
            _write_body(builder, function)
    out.emit(f"{callee.value} = Compiled({out.constant(callee.signature)}, {callee.code})")


def _write_defaults(builder: Builder, function: tree.Definition) -> None:
    """Parameters come into scope one by one, so that no default can see one that is still omitted."""
    variables = {name: builder.scope.pop(name) for name in function.parameters}
    for name, default in function.parameters.items():
        if default:
            with builder.block(f"if {variables[name].code} is OMITTED"):
                builder.assign(variables[name], builder.value(default))
        builder.scope[name] = variables[name]


def _write_body(builder: Builder, function: tree.Definition) -> None:
    """Write the body again until what it assumes of each variable covers every assignment in it."""
    names = function.local_names[len(function.parameters) :]
    variables = [builder.declare(name) for name in names]
    start, bound = len(builder.out.slots), builder.bound.copy()
    for attempt in range(_OPTIMISTIC_PASSES + 1):
        del builder.out.slots[start:]
        builder.bound, builder.revised = bound.copy(), False
        for name, variable in zip(names, variables, strict=True):
            if attempt == _OPTIMISTIC_PASSES:
                builder.assume_nothing(variable)
            if shadowed := function_named(builder, name):  # So that `Q max = max(xs)` works.
                builder.assign(variable, shadowed)
        Statements(builder).block(function.body)
        builder.finish(Value("None", settled=True))
        if not builder.revised:
            return


def _unshared_references() -> int:
    """What `sys.getrefcount` says of a list that only a local holds. It differs between versions."""
    alone: list[None] = []
    return sys.getrefcount(alone)


def _helpers(limits: Limits) -> dict[str, Any]:
    """Every global that generated code may name."""
    library = library_for(limits)
    guards = library.guards
    named: tuple[Callable[..., Any], ...] = (
        *(type, len, min, int, float, str, list, dict, set, slice, repeat, TypeError),
        *(AtlError, LoopCapReached, explain, is_catchable),
        *(call, library.attribute),
        *(read_tag, unless_key_differs, recorded_as, describe, preview),
        *(guards.fits, guards.check_items, guards.capped),
        *(guards.multiply, guards.power, guards.shift_left, guards.percent),
    )
    return {
        **{helper.__qualname__.rpartition(".")[2]: helper for helper in named},
        "Compiled": Compiled,
        "Fetching": Fetching,
        "Fetched": Fetched,
        "Set": Set,
        "EXACT": EXACT,
        "OMITTED": OMITTED,
        "PROGRAM_FAILURES": PROGRAM_FAILURES,
        "NOT_A_FIELD": (KeyError, TypeError),
        "references": sys.getrefcount,
        "UNSHARED": _unshared_references(),
    }
