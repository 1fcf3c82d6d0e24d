"""Calls. One whose callee is known now is made directly; the rest go through `runtime.calls.call`."""

from __future__ import annotations

import ast

from protocol.atl.compiler import shapes
from protocol.atl.compiler.builder import Builder, Callee, Value, tags_of
from protocol.atl.compiler.comprehensions import generator
from protocol.atl.compiler.operators import size_checked
from protocol.atl.errors import AtlError
from protocol.atl.runtime.library import TAKES_FUNCTION_FIRST
from protocol.atl.syntax.whitelist import FETCHING_NAMES

_RESULT_SHAPES = {
    **dict.fromkeys(("str", "upper", "lower", "strip", "join", "replace"), shapes.STR),
    **dict.fromkeys(("bool", "any", "all", "contains", "startswith", "endswith"), shapes.BOOL),
    **dict.fromkeys(("list", "sorted", "reversed", "enumerate", "zip"), shapes.LIST),
    **dict.fromkeys(("int", "floor", "ceil"), shapes.INT),
    **dict.fromkeys(("abs", "round", "pow"), shapes.NUMBER),
    "float": shapes.FLOAT,
    "sqrt": shapes.FLOAT,
    "len": shapes.LENGTH,
    "split": shapes.WORDS,
    "range": shapes.RANGE,
}
_UNCHECKED_RESULTS = {"upper", "lower", "split", "int", "sum"}
_UNCHECKED_METHODS = {
    **dict.fromkeys(("upper", "lower", "title", "capitalize", "casefold", "swapcase"), shapes.STR),
    **dict.fromkeys(("split", "rsplit", "splitlines"), shapes.LIST),
}


def call(builder: Builder, node: ast.Call) -> Value:
    match node.func:
        case ast.Name(id=name) if name not in builder.scope:
            if name in builder.callees:
                return _call_fn(builder, builder.callees[name], node)
            if name in FETCHING_NAMES and not node.keywords:
                code = f"rt.{name}({_codes([builder.operand(arg) for arg in node.args])})"
                return builder.returned(code, shapes.LIST if name == "load_all" else shapes.ANY)
            if name in builder.library.functions and name not in TAKES_FUNCTION_FIRST and not node.keywords:
                return _call_library(builder, name, node.args)
        case ast.Attribute(value=receiver, attr=name) if name in builder.library.methods:
            return _call_method(builder, builder.argument(receiver), name, node)
    callee = builder.argument(node.func)
    return builder.returned(_call_value(callee, _arguments(builder, node), node))


def _call_fn(builder: Builder, callee: Callee, node: ast.Call) -> Value:
    try:
        order = callee.signature.bind(len(node.args) + len(node.keywords), _keywords(node))
    except AtlError as error:
        _arguments(builder, node)
        return builder.fail(error)
    with builder.counting(frozenset()):
        arguments = _arguments(builder, node) if node.keywords else builder.operands(node.args)
    ordered = [Value("OMITTED") if index is None else arguments[index] for index in order]
    codes = [each.code for each in ordered] + [each.tag for each in ordered if builder.tagged]
    return builder.returned(f"{callee.code}({', '.join(['d + 1', *codes])})")


def _call_library(builder: Builder, name: str, nodes: list[ast.expr]) -> Value:
    lazy = [isinstance(node, ast.GeneratorExp) and _consumes(name, nodes, node) and node for node in nodes]
    if any(lazy):
        pairs = zip(lazy, nodes, strict=True)
        arguments = [generator(builder, each) if each else builder.operand(node) for each, node in pairs]
    else:
        arguments = builder.operands(nodes)
    shape, tags = _RESULT_SHAPES.get(name, shapes.ANY), tags_of(arguments)
    if shortcut := _shortcut(name, nodes, arguments):
        return Value(shortcut, shape, tags)
    if name == "contains" and len(arguments) == 2:
        container, item = map(builder.settle, arguments)
        return Value(f"{item.code} in {container.code}", shape, tags)
    native = builder.out.constant(builder.library.functions[name].native)
    result = Value(f"{native}({_codes(arguments)})", shape, tags)
    return size_checked(builder, result) if name in _UNCHECKED_RESULTS else result


def _shortcut(name: str, nodes: list[ast.expr], arguments: list[Value]) -> str | None:
    """Code for a call whose literal arguments show that it makes its text no longer."""
    match name, nodes, arguments:
        case "join", [ast.Constant(value=str(separator)), _], [literal, words] if words.shape == shapes.WORDS:
            return f"{literal.code}.join({words.code})" if len(separator) <= 1 else None
        case "replace", [_, ast.Constant(value=str(old)), ast.Constant(value=str(new))], _:
            return f"str.replace({_codes(arguments)})" if len(new) <= len(old) else None
    return None


def _consumes(name: str, arguments: list[ast.expr], argument: ast.expr) -> bool:
    """Whether the function only iterates over this argument, so that a generator cannot escape through it."""
    if name in ("min", "max"):
        return len(arguments) == 1
    return name == "zip" or (argument is arguments[0] and name in ("any", "all", "sum", "contains"))


def _call_method(builder: Builder, receiver: Value, name: str, node: ast.Call) -> Value:
    out, arguments = builder.out, _arguments(builder, node)
    method = out.store(f"{out.constant(builder.library.methods[name])}.get(type({receiver.code}))")
    result, tag = out.fresh(), out.fresh("c")
    with out.block(f"if {method}"):
        named = zip(_keywords(node), arguments[len(node.args) :], strict=True)
        keywords = "".join(f"**{{{word!a}: {value.code}}}, " for word, value in named)
        out.emit(f"{result} = {method}({_codes([receiver, *arguments[: len(node.args)]])}{keywords})")
        if name in _UNCHECKED_METHODS:
            size_checked(builder, Value(result, _UNCHECKED_METHODS[name], settled=True))
        if builder.wants_tags:
            out.emit(f"{tag} = {Value(result, tags=tags_of([receiver, *arguments])).tag}")
    with out.block("else"):
        field = Value(f"attribute({receiver.code}, {name!a})", tags=receiver.tags)
        out.emit(f"{result} = {_call_value(field, arguments, node)}")
        if builder.wants_tags:
            out.emit(f"{tag} = rt.tag")
    return Value(result, tags=(tag,) if builder.wants_tags else (), settled=True, keeps_origin=True)


def _call_value(callee: Value, arguments: list[Value], node: ast.Call) -> str:
    tags = "".join(f"{each.tag}, " for each in arguments)
    return f"call(rt, d, {callee.code}, {callee.tag}, ({_codes(arguments)}), ({tags}), {_keywords(node)!a})"


def _arguments(builder: Builder, node: ast.Call) -> list[Value]:
    return [builder.argument(arg) for arg in [*node.args, *(word.value for word in node.keywords)]]


def _keywords(node: ast.Call) -> tuple[str, ...]:
    return tuple(word.arg for word in node.keywords if word.arg)


def _codes(values: list[Value]) -> str:
    return "".join(f"{each.code}, " for each in values)
