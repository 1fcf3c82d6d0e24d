"""Operators, with a size check wherever the operands' shapes leave one necessary."""

from __future__ import annotations

import ast
from functools import reduce
from types import UnionType

from protocol.atl.compiler import shapes
from protocol.atl.compiler.builder import Builder, Value, Variable, tags_of
from protocol.atl.compiler.lowest import Lowest

_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Mod: "%",
    ast.RShift: ">>",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.BitAnd: "&",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Invert: "~",
    ast.Not: "not ",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_CHECKED_BEFORE: dict[type, str] = {ast.Pow: "power", ast.LShift: "shift_left"}
# These at most double a size, so looking at the result is as safe and much faster.
_CHECKED_AFTER = (ast.Add, ast.Mult, ast.BitOr, ast.BitXor)


def binary(builder: Builder, node: ast.BinOp) -> Value:
    passing = node in builder.passing
    if isinstance(node.op, ast.Mod):
        _let_pass(builder, [node.left], ast.Add | ast.Sub | ast.Mult)
    elif passing and not isinstance(node.op, ast.Mult):
        _let_pass(builder, [node.left, node.right], ast.Mult)
    left, right = builder.operands([node.left, node.right])
    return _operate(builder, node.op, left, right, checked=not passing)


def _let_pass(builder: Builder, nodes: list[ast.expr], operators: type | UnionType) -> None:
    """Spare a sum or product its check, where it is at once reduced to a remainder or a truth value.

    Its factors are still checked, so it is no larger than a product is while it awaits its check.
    """
    builder.passing.update(it for it in nodes if isinstance(it, ast.BinOp) and isinstance(it.op, operators))


def _operate(
    builder: Builder, operator: ast.operator, left: Value, right: Value, checked: bool = True
) -> Value:
    shape, tags = shapes.of_operation(operator, left.shape, right.shape), tags_of((left, right))
    if type(operator) in _CHECKED_BEFORE:
        return Value(f"{_CHECKED_BEFORE[type(operator)]}({left.code}, {right.code})", shape, tags)
    if isinstance(operator, ast.Mult) and not shape.is_number:
        return _unknown_product(builder, left, right, checked)
    code = f"{left.code} {_SYMBOLS[type(operator)]} {right.code}"
    if isinstance(operator, ast.Mod) and not left.shape.is_number:
        text, values = builder.settle(left).code, builder.settle(right).code
        code = f"percent({text}, {values}) if type({text}) is str else {text} % {values}"
    result = Value(code, shape, tags)
    if isinstance(operator, ast.Add) and (left.shape.is_word or right.shape.is_word):
        return result  # No run is long enough to gain more than one bit this way.
    return size_checked(builder, result) if checked and isinstance(operator, _CHECKED_AFTER) else result


def _unknown_product(builder: Builder, left: Value, right: Value, checked: bool) -> Value:
    """Repeating a sequence must be checked first. Unary plus turns one away, and costs a number little."""
    tags, factors = tags_of((left, right)), [builder.settle(left), builder.settle(right)]
    repetition = f"multiply({factors[0].code}, {factors[1].code})"
    if any(each.shape.is_sized for each in factors):
        return Value(repetition, tags=tags)
    product = Value(builder.out.fresh(), tags=tags, settled=True)
    numbers = " * ".join(each.code if each.shape.is_number else f"+{each.code}" for each in factors)
    builder.out.emit(f"try: {product.code} = {numbers}")
    builder.out.emit(f"except TypeError: {product.code} = {repetition}")
    return size_checked(builder, product) if checked else product


def size_checked(builder: Builder, value: Value) -> Value:
    limits, kind = builder.limits, value.shape.kind
    if kind == "float" or (kind == "int" and value.shape.bits <= limits.integer_bits):
        return value
    value = builder.settle(value)
    name = value.code
    long_integer = f"{name}.bit_length() > {limits.integer_bits}"
    if kind == "int":
        suspect = long_integer
    elif kind == "str":
        suspect = f"len({name}) > {limits.string_chars}"
    elif value.shape.is_sized:
        suspect = f"len({name}) > {limits.container_items}"
    elif kind == "number":
        suspect = f"type({name}) is int and {long_integer}"
    else:
        suspect = f"{long_integer} if type({name}) is int else type({name}) is not float"
    builder.out.emit(f"if {suspect}: fits({name})")
    return value


def extend(builder: Builder, variable: Variable, operator: ast.operator, old: Value, extra: Value) -> Value:
    """`variable + extra` or `variable | extra`, left in `variable`: in place if nothing else can see it."""
    shape = shapes.of_operation(operator, old.shape, extra.shape)
    if shape.is_number:
        return _operate(builder, operator, old, extra)
    extra = builder.settle(extra)
    name, symbol = variable.code, _SYMBOLS[type(operator)]
    container = "list" if isinstance(operator, ast.Add) else "dict"
    unshared = f"type({name}) is type({extra.code}) is {container} and references({name}) == UNSHARED"
    builder.out.emit(f"if {unshared}: {name} {symbol}= {extra.code}")
    builder.out.emit(f"else: {name} = {name} {symbol} {extra.code}")  # CPython grows a lone string in place.
    return size_checked(builder, Value(name, shape, tags_of((old, extra)), settled=True))


def add_item(builder: Builder, variable: Variable, display: ast.List | ast.Dict) -> Value:
    """`extend` by `+ [item]` or `| {key: item}`, without building that if the variable changes in place."""
    old, name = builder.read(variable), variable.code
    if isinstance(display, ast.List):
        parts = [builder.operand(display.elts[0])]
        shape, change, copy = shapes.LIST, "{0}.append({1})", "{0} + [{1}]"
    else:
        parts = [builder.operand(part) for part in (*display.keys, *display.values) if part]
        shape, change, copy = shapes.DICT, "{0}[{1}] = {2}", "{0} | {{{1}: {2}}}"
    codes = [name, *(part.code for part in parts)]
    if name in codes[1:]:  # A container that is added to itself is shared, though no count says so yet.
        change = f"{name} = {copy}"
    unshared = f"type({name}) is {shape.kind} and references({name}) == UNSHARED"
    builder.out.emit(f"if {unshared}: {change.format(*codes)}")
    builder.out.emit(f"else: {name} = {copy.format(*codes)}")
    return size_checked(builder, Value(name, shape, tags_of([old, *parts]), settled=True))


def unary(builder: Builder, node: ast.UnaryOp) -> Value:
    [operand] = builder.operands([node.operand])
    shape = operand.shape if operand.shape.is_number else shapes.NUMBER
    if shape.kind == "int":
        shape = shape._replace(bits=shape.bits + 1)
    code = _SYMBOLS[type(node.op)] + operand.code
    return Value(code, shapes.BOOL if isinstance(node.op, ast.Not) else shape, operand.tags)


def comparison(builder: Builder, node: ast.Compare) -> Value:
    pair = [node.left, node.comparators[0]]
    _let_pass(builder, pair, ast.Add | ast.Sub | ast.Mult)
    left, right = builder.operands(pair) if len(node.ops) == 1 else map(builder.operand, pair)
    first = Value(
        f"{left.code} {_SYMBOLS[type(node.ops[0])]} {right.code}", shapes.BOOL, tags_of((left, right))
    )
    if len(node.ops) == 1:
        return first
    result, lowest = builder.out.store(first.code), Lowest(builder, first)
    for operator, comparator in zip(node.ops[1:], node.comparators[1:], strict=True):
        with builder.out.block(f"if {result}"):
            left, right = right, lowest.include(builder.value(comparator))
            builder.out.emit(f"{result} = {left.code} {_SYMBOLS[type(operator)]} {right.code}")
    return Value(result, shapes.BOOL, lowest.tags, settled=True)


def boolean(builder: Builder, node: ast.BoolOp) -> Value:
    operands = [builder.value(node.values[0])]
    result, lowest = builder.out.store(operands[0].code), Lowest(builder, operands[0])
    for following in node.values[1:]:
        with builder.out.block(f"if {result}" if isinstance(node.op, ast.And) else f"if not {result}"):
            operands.append(_choose(builder, result, following, lowest))
    return Value(result, reduce(shapes.either, [each.shape for each in operands]), lowest.tags, settled=True)


def conditional(builder: Builder, node: ast.IfExp) -> Value:
    test = builder.value(node.test)
    result, lowest = builder.out.fresh(), Lowest(builder, test)
    with builder.out.block(f"if ({test.code})"):
        chosen = _choose(builder, result, node.body, lowest)
    with builder.out.block("else"):
        other = _choose(builder, result, node.orelse, lowest)
    return Value(result, shapes.either(chosen.shape, other.shape), lowest.tags, settled=True)


def _choose(builder: Builder, result: str, node: ast.expr, lowest: Lowest) -> Value:
    value = builder.value(node)
    builder.out.emit(f"{result} = {value.code}")
    return lowest.include(value._replace(code=result, settled=True))
