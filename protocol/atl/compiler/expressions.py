"""Names, literals, fields and lambdas, and the table of every expression's rule."""

from __future__ import annotations

import ast
from collections.abc import Callable
from itertools import chain, islice
from typing import Any

from protocol.atl.compiler import calls, comprehensions, operators, shapes
from protocol.atl.compiler.builder import Builder, Value, tags_of
from protocol.atl.errors import AtlError, did_you_mean
from protocol.atl.runtime.calls import Signature
from protocol.atl.runtime.tags import TAG_NAMES
from protocol.atl.syntax.whitelist import FETCHING_NAMES

_FOREIGN_NAMES = {
    **{word.lower(): f"Write {word}." for word in ("True", "False", "None")},
    "null": "Write None.",
    "math": "sqrt, floor, ceil and pow need no prefix.",
    "print": "Return a value with D, or put it in the trace with A.",
}


def function_named(builder: Builder, name: str) -> Value | None:
    if name in builder.callees:
        return Value(builder.callees[name].value, settled=True)
    if name in builder.library.functions:
        return Value(builder.out.constant(builder.library.functions[name]), settled=True)
    return Value(f"Fetching(rt.{name})") if name in FETCHING_NAMES else None


def _name(builder: Builder, node: ast.Name) -> Value:
    if node.id in builder.scope:
        return builder.read(builder.scope[node.id])
    if function := function_named(builder, node.id):
        return function
    known = [*islice(chain(*builder.scope.maps), 100), *builder.library.functions, *FETCHING_NAMES]
    hint = _FOREIGN_NAMES.get(node.id) or did_you_mean(node.id, known)
    return builder.fail(AtlError("runtime", f"the name {node.id!r} is not defined", hint))


def _constant(builder: Builder, node: ast.Constant) -> Value:
    return Value(builder.out.constant(node.value), shapes.of_constant(node.value), settled=True)


def _sequence(builder: Builder, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items = builder.operands(node.elts)
    codes = "".join(f"{item.code}, " for item in items)
    if isinstance(node, ast.List):
        return Value(f"[{codes}]", shapes.LIST, tags_of(items))
    return Value(f"Set(({codes}))" if isinstance(node, ast.Set) else f"({codes})", tags=tags_of(items))


def _dict(builder: Builder, node: ast.Dict) -> Value:
    nodes = zip(node.keys, node.values, strict=True)
    pairs = [(builder.operand(key), builder.operand(value)) for key, value in nodes if key]
    codes = ", ".join(f"{key.code}: {value.code}" for key, value in pairs)
    return Value(f"{{{codes}}}", shapes.DICT, tags_of(part for pair in pairs for part in pair))


def _subscript(builder: Builder, node: ast.Subscript) -> Value:
    container, index = builder.operands([node.value, node.slice])
    is_text = container.shape == shapes.STR or (container.shape == shapes.WORDS and index.shape.is_number)
    return Value(
        f"{container.code}[{index.code}]", shapes.STR if is_text else shapes.ANY, tags_of((container, index))
    )


def _slice(builder: Builder, node: ast.Slice) -> Value:
    bounds = [builder.operand(bound or ast.Constant(None)) for bound in (node.lower, node.upper, node.step)]
    return Value(f"slice({', '.join(bound.code for bound in bounds)})", tags=tags_of(bounds))


def _attribute(builder: Builder, node: ast.Attribute) -> Value:
    if node.attr == "data":
        owner = builder.operand(node.value)
        builder.out.emit(f"unless_key_differs({owner.code}, 'data', {owner.code})")
        return owner
    if node.attr in TAG_NAMES:
        return _tag(builder.argument(node.value), node.attr)
    owner, result = builder.operand(node.value), builder.out.fresh()
    # Of all ATL's values, only a dict takes a string index.
    builder.out.emit(f"try: {result} = {owner.code}[{node.attr!a}]")
    builder.out.emit(f"except NOT_A_FIELD: {result} = attribute({owner.code}, {node.attr!a})")
    return Value(result, tags=owner.tags, settled=True)


def _tag(owner: Value, name: str) -> Value:
    value = owner.code
    code = f"unless_key_differs({value}, {name!a}, read_tag({value}, {owner.tag}, {name!a}))"
    if name == "conf":
        own_tag = f" and {owner.tag} is {value}.tag" if owner.keeps_origin else ""
        code = f"{value}.conf if type({value}) is Fetched{own_tag} and {value}.conf is not None else {code}"
    return Value(code)


def _call(builder: Builder, node: ast.Call) -> Value:
    """A tag is also a method, which is how to read it past a key of the same name."""
    match node:
        case ast.Call(ast.Attribute(value=receiver, attr="data"), [], []):
            return builder.value(receiver)
        case ast.Call(ast.Attribute(value=receiver, attr=name), [], []) if name in TAG_NAMES:
            owner = builder.argument(receiver)
            return Value(f"read_tag({owner.code}, {owner.tag}, {name!a})")
    return calls.call(builder, node)


def _lambda(builder: Builder, node: ast.Lambda) -> Value:
    out, names = builder.out, [arg.arg for arg in node.args.posonlyargs + node.args.args]
    optional = names[len(names) - len(node.args.defaults) :]
    defaults = [builder.argument(default) for default in node.args.defaults]
    # As in Python, a lambda's defaults are fixed when it is made: they ride along as extra parameters.
    held = [out.fresh() for _ in defaults]
    extra = [f"{name}=({value.code}, {value.tag})" for name, value in zip(held, defaults, strict=True)]
    function = out.fresh("f")
    with (
        builder.inner_scope(),
        builder.function(function, list(map(builder.declare_parameter, names)), extra),
    ):
        for name, default in zip(optional, held, strict=True):
            variable = builder.scope[name]
            out.emit(f"if {variable.code} is OMITTED: {variable.code}, {variable.tag} = {default}")
        builder.finish(builder.value(node.body))
    signature = Signature("lambda", tuple(names), frozenset(optional), builder.tagged)
    return Value(f"Compiled({out.constant(signature)}, {function})")


RULES: dict[type, Callable[[Builder, Any], Value]] = {
    ast.Name: _name,
    ast.Constant: _constant,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dict,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Attribute: _attribute,
    ast.Lambda: _lambda,
    ast.Call: _call,
    ast.BinOp: operators.binary,
    ast.UnaryOp: operators.unary,
    ast.Compare: operators.comparison,
    ast.BoolOp: operators.boolean,
    ast.IfExp: operators.conditional,
    ast.ListComp: comprehensions.comprehension,
    ast.SetComp: comprehensions.comprehension,
    ast.DictComp: comprehensions.comprehension,
    ast.GeneratorExp: comprehensions.comprehension,
}
