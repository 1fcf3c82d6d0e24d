"""The statements that give a name a value: `Q`, `X`, `S` and `A`."""

from __future__ import annotations

import ast

from protocol.atl.compiler.builder import Builder, Value
from protocol.atl.compiler.operators import add_item, extend
from protocol.atl.runtime.tags import EXACT, to_conf
from protocol.atl.syntax import tree


def query(builder: Builder, statement: tree.Binding) -> None:
    builder.assign(builder.scope[statement.name], _new_value(builder, statement))


def traced(builder: Builder, statement: tree.Binding, letter: str) -> None:
    query(builder, statement)
    _trace(builder, statement, letter)


def stipulation(builder: Builder, statement: tree.Stipulation) -> None:
    out, name = builder.out, ascii(statement.name)
    label = ascii(f"#{statement.line} S {statement.name} = ")
    value, tag, shown = out.fresh(), out.fresh("c"), out.fresh()
    with out.block(f"if {name} in rt.stipulations or rt.recalls({name})"):
        out.emit(f"{value}, {tag}, {shown} = rt.stipulations[{name}]")
        out.emit(f"rt.reused[{name}] = None")
        builder.note(f"{label} + {shown}")
    with out.block("else"):
        first = builder.operand(statement.value)
        out.emit(f"{value}, {tag} = rt.stipulate({label}, {name}, {first.code}, {first.tag})")
    builder.assign(builder.scope[statement.name], Value(value, tags=(tag,), keeps_origin=True))


def assertion(builder: Builder, statement: tree.Assertion) -> None:
    out, variable = builder.out, builder.scope[statement.name]
    old = None
    if not statement.adds:
        stated = _new_value(builder, statement)
    elif statement.conf is None and isinstance(statement.value, ast.List) and len(statement.value.elts) == 1:
        stated = add_item(builder, variable, statement.value)
    else:
        old, stated = builder.read(variable), builder.operands([statement.value])[0]
    value, remark = stated, ""
    if statement.conf is not None and builder.tagged:
        stated, level = builder.settle(stated), out.constant(statement.conf)
        value = stated._replace(tags=() if statement.conf == EXACT else (level,), keeps_origin=False)
        if stated.tags:
            before = out.store(stated.tag)
            remark = f" + (' (raised from %d)' % {before} if {before} < {level} else '')"
    if old:
        value = stated = extend(builder, variable, ast.Add(), old, value)
    if builder.origins:
        value = builder.settle(value)
        tag = out.store(f"recorded_as('assertion', {value.code}, {stated.tag}, {value.tag})")
        value = value._replace(tags=(tag,), keeps_origin=True)
    builder.assign(variable, value)
    _trace(builder, statement, "A" if statement.conf is None else f"A{to_conf(statement.conf)}", remark)


def _new_value(builder: Builder, statement: tree.Binding) -> Value:
    match statement.value:
        case ast.BinOp(ast.Name(id=statement.name), ast.Add(), ast.List([_]) as display) | ast.BinOp(
            ast.Name(id=statement.name), ast.BitOr(), ast.Dict([_]) as display
        ):
            return add_item(builder, builder.scope[statement.name], display)
        case ast.BinOp(ast.Name(id=statement.name), ast.Add() | ast.BitOr() as operator, extra):
            variable = builder.scope[statement.name]
            return extend(builder, variable, operator, builder.read(variable), *builder.operands([extra]))
    return builder.value(statement.value)


def _trace(builder: Builder, statement: tree.Binding, letter: str, remark: str = "") -> None:
    value = builder.read(builder.scope[statement.name])
    label = ascii(f"#{statement.line} {letter} {statement.name} = ")
    shown = f"describe({value.code}, {value.tag})" if value.tags else f"preview({value.code})"
    line = f"{label} + {shown}{remark}"
    if value.shape.kind == "int" and not (value.tags or remark):
        line = f"{label} f'{{{value.code}}}' if {value.code}.bit_length() < 64 else {line}"
    builder.note(line)
