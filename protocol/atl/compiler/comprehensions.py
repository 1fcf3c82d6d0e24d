"""Comprehensions and generator expressions, as plain loops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

from protocol.atl.compiler import shapes
from protocol.atl.compiler.builder import Builder, Value, Variable
from protocol.atl.compiler.lowest import Lowest

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def comprehension(builder: Builder, node: Comprehension) -> Value:
    source = builder.argument(node.generators[0].iter)
    lowest = Lowest(builder, source)
    if any(isinstance(inner, ast.Lambda) for inner in ast.walk(node)):
        # Each evaluation must give its lambdas variables of their own to capture.
        with _nested_function(builder, lowest) as function:
            builder.out.emit(f"return {_collect(builder, node, source, lowest)}")
        code = f"{function}()"
    else:
        code = _collect(builder, node, source, lowest)
    is_list = isinstance(node, ast.ListComp | ast.GeneratorExp)
    return Value(code, shapes.LIST if is_list else shapes.ANY, lowest.tags)


def generator(builder: Builder, node: ast.GeneratorExp) -> Value:
    """A real generator, only for a library function that consumes it. Its tags are final after that call."""
    source = builder.argument(node.generators[0].iter)
    lowest = Lowest(builder, source)
    with _nested_function(builder, lowest) as function, _loops(builder, node, source, lowest):
        builder.out.emit(f"yield {lowest.include(builder.value(node.elt)).code}")
    return Value(builder.out.store(f"{function}()"), shapes.ANY, lowest.tags, settled=True)


def loop_target(target: ast.expr, element: shapes.Shape, bind: Callable[[str, shapes.Shape], str]) -> str:
    """Code for a loop's target, given the code that `bind` chooses for each name."""
    if isinstance(target, ast.Name):
        return bind(target.id, element)
    assert isinstance(target, ast.Tuple | ast.List)
    return "[" + ", ".join(loop_target(part, shapes.ANY, bind) for part in target.elts) + "]"


def _collect(builder: Builder, node: Comprehension, source: Value, lowest: Lowest) -> str:
    out = builder.out
    result = out.store(
        "{}" if isinstance(node, ast.DictComp) else "set()" if isinstance(node, ast.SetComp) else "[]"
    )
    with _loops(builder, node, source, lowest):
        if isinstance(node, ast.DictComp):
            key = lowest.include(builder.value(node.key))
            out.emit(f"{result}[{key.code}] = {lowest.include(builder.value(node.value)).code}")
        else:
            method = "add" if isinstance(node, ast.SetComp) else "append"
            out.emit(f"{result}.{method}({lowest.include(builder.value(node.elt)).code})")
        if len(node.generators) > 1 or source.shape not in (shapes.LIST, shapes.WORDS):
            limit = builder.limits.container_items
            out.emit(f"if len({result}) > {limit}: check_items({limit + 1})")
    return f"Set({result})" if isinstance(node, ast.SetComp) else result


@contextmanager
def _loops(builder: Builder, node: Comprehension, source: Value, lowest: Lowest) -> Iterator[None]:
    """Code emitted inside runs once for each combination that passes the filters."""
    with builder.inner_scope(), ExitStack() as loops:
        for index, clause in enumerate(node.generators):
            iterable = lowest.include(builder.argument(clause.iter)) if index else source
            loops.enter_context(_loop(builder, clause.target, iterable))
            for test in chain.from_iterable(map(_conjuncts, clause.ifs)):
                builder.out.emit(f"if not ({lowest.condition(builder.value(test))}): continue")
        yield


def _conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


@contextmanager
def _loop(builder: Builder, target: ast.expr, iterable: Value) -> Iterator[None]:
    # Every element has the iterable's confidence, so the loop's variables share one tag that is set once.
    tag = builder.out.store(f"+{iterable.tag}") if iterable.tags else "EXACT"

    def bind(name: str, shape: shapes.Shape) -> str:
        code = builder.out.fresh("v")
        builder.scope[name] = Variable(code, tag, shape, tagged=bool(iterable.tags), keeps_origin=False)
        builder.bound[code] = None
        return code

    header = f"for {loop_target(target, iterable.shape.element, bind)} in {iterable.code}"
    with (
        builder.out.block(header),
        builder.counting(None if builder.counted is None else builder.counted | {tag}),
    ):
        yield


@contextmanager
def _nested_function(builder: Builder, lowest: Lowest) -> Iterator[str]:
    name = builder.out.fresh("f")
    with builder.out.block(f"def {name}()"):
        declaration = builder.out.emit()
        yield name
        if lowest.used:
            declaration.text = f"nonlocal {lowest.name}"
