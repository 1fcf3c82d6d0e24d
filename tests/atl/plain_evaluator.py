"""ATL as a slow, obvious walk of the tree, written from the rulings. It shares only the parser.

Every value is a `Tagged`. It has no size limits, so programs given to it must stay small.
"""

import ast
import math
import operator
from collections import ChainMap
from contextlib import contextmanager
from typing import Any, NamedTuple

from protocol.atl.syntax import tree

EXACT = math.inf
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.In: lambda a, b: a in b,
}
LIBRARY = {
    **{each.__name__: each for each in (len, abs, min, max, sum, int, bool, any, all, sorted, list, tuple)},
    "range": range,
    "upper": str.upper,
    "split": str.split,
    "replace": str.replace,
    "join": lambda separator, items: separator.join(map(str, items)),
    "map": lambda function, items: list(map(function, items)),
    "filter": lambda function, items: list(filter(function, items)),
    "enumerate": lambda items: list(enumerate(items)),
}
METHODS = {(str, "upper"), (str, "count"), (list, "count"), (tuple, "count"), (dict, "get")}
FAULTS = (ArithmeticError, LookupError, TypeError, ValueError)


class Tagged(NamedTuple):
    data: Any
    conf: float = EXACT
    kind: str = "derived"
    source: str | None = None


class Record(dict):
    """A fetched object, which has tags of its own."""

    tags: Tagged


class Unresolved(Exception):
    """A block was left with an objection open."""


class Leave(Exception):
    def __init__(self, how, value=None):
        self.how, self.value = how, value


@contextmanager
def on_line(line):
    try:
        yield
    except FAULTS as fault:
        fault.line = getattr(fault, "line", line)
        raise


def lowest(data, *operands):
    return Tagged(data, min([each.conf for each in operands], default=EXACT))


def own_tags(value):
    return value.data.tags if isinstance(value.data, Record) and value.kind == "derived" else value


class Evaluator:
    def __init__(self, functions, facts):
        self.functions, self.facts = functions, facts
        self.stipulations = {}

    def run(self, name, args, keywords=()):
        function, given = self.functions[name], dict(keywords)
        if len(args) > len(function.parameters) or given.keys() & list(function.parameters)[: len(args)]:
            raise TypeError
        given |= zip(function.parameters, args, strict=False)
        if any(default is None and name not in given for name, default in function.parameters.items()):
            raise TypeError
        scope = ChainMap()
        for parameter, default in function.parameters.items():
            with on_line(function.line):
                scope[parameter] = given[parameter] if parameter in given else self.value(default, scope)
        try:
            self.block(function.body, scope)
        except Leave as leaving:
            return leaving.value
        return Tagged(None)

    def block(self, statements, scope, open_in_loop=0, open_outside=0):
        objections = []
        for statement in statements:
            with on_line(statement.line):
                self.statement(statement, scope, objections, open_in_loop, open_outside)

    def statement(self, statement, scope, objections, open_in_loop, open_outside):
        in_loop = open_in_loop + len(objections)
        match statement:
            case tree.Objection():
                objections.append(self.value(statement.test, scope).data)
            case tree.Ruling() | tree.RulingDone() if not objections.pop():
                pass
            case tree.Done() | tree.RulingDone():
                if objections or open_in_loop or open_outside:
                    raise Unresolved
                raise Leave("done", self.value(statement.value, scope))
            case tree.Jump():
                raise Unresolved if in_loop else Leave(statement.keyword)
            case tree.Binding():
                scope[statement.name] = self.bound(statement, scope)
            case tree.If():
                self.block(self.chosen(statement, scope), scope, in_loop, open_outside)
            case tree.Try():
                try:
                    self.block(statement.body, scope, in_loop, open_outside)
                except FAULTS:
                    self.block(statement.handler, scope, in_loop, open_outside)
            case _:
                self.loop(statement, scope, in_loop + open_outside)

    def chosen(self, statement, scope):
        for branch in statement.branches:
            with on_line(branch.line):
                if self.value(branch.test, scope).data:
                    return branch.body
        return statement.otherwise

    def bound(self, statement, scope):
        if isinstance(statement, tree.Stipulation):
            if statement.name not in self.stipulations:
                value = self.value(statement.value, scope)
                first = value._replace(kind="stipulation", source=own_tags(value).source)
                self.stipulations.setdefault(statement.name, first)
            return self.stipulations[statement.name]
        if not isinstance(statement, tree.Assertion):
            return self.value(statement.value, scope)
        old = scope[statement.name] if statement.adds else None
        value = self.value(statement.value, scope)
        value = value if statement.conf is None else value._replace(conf=statement.conf)
        value = lowest(old.data + value.data, old, value) if old else value
        return value._replace(kind="assertion", source=own_tags(value).source)

    def loop(self, statement, scope, open_outside):
        if isinstance(statement, tree.For):
            rounds = self.rounds(statement.target, self.value(statement.iterable, scope), scope)
        else:
            rounds = iter(lambda: bool(self.value(statement.test, scope).data), False)
        for _ in rounds:
            try:
                self.block(statement.body, scope, 0, open_outside)
            except Leave as leaving:
                if leaving.how == "done":
                    raise
                if leaving.how == "break":
                    return

    def rounds(self, target, iterable, scope):
        for item in iterable.data:
            names = tree.names_in(target)
            parts = [item] if isinstance(target, ast.Name) else item
            scope.update({name: lowest(part, iterable) for name, part in zip(names, parts, strict=True)})
            yield

    def value(self, node, scope):
        return getattr(self, type(node).__name__.lower())(node, scope)

    def values(self, nodes, scope):
        return [self.value(node, scope) for node in nodes]

    def constant(self, node, scope):
        return Tagged(node.value)

    def name(self, node, scope):
        return scope[node.id]

    def list(self, node, scope, build=list):
        items = self.values(node.elts, scope)
        return lowest(build(item.data for item in items), *items)

    def tuple(self, node, scope):
        return self.list(node, scope, tuple)

    def dict(self, node, scope):
        pairs = [self.values(pair, scope) for pair in zip(node.keys, node.values, strict=True)]
        return lowest(
            {key.data: item.data for key, item in pairs}, *(part for pair in pairs for part in pair)
        )

    def binop(self, node, scope):
        left, right = self.values([node.left, node.right], scope)
        return lowest(OPERATORS[type(node.op)](left.data, right.data), left, right)

    def unaryop(self, node, scope):
        operand = self.value(node.operand, scope)
        return lowest(OPERATORS[type(node.op)](operand.data), operand)

    def compare(self, node, scope):
        seen = [self.value(node.left, scope)]
        for test, comparator in zip(node.ops, node.comparators, strict=True):
            seen.append(self.value(comparator, scope))
            if not OPERATORS[type(test)](seen[-2].data, seen[-1].data):
                return lowest(False, *seen)
        return lowest(True, *seen)

    def boolop(self, node, scope):
        seen = []
        for operand in node.values:
            seen.append(self.value(operand, scope))
            if bool(seen[-1].data) == isinstance(node.op, ast.Or):
                break
        return lowest(seen[-1].data, *seen)

    def ifexp(self, node, scope):
        test = self.value(node.test, scope)
        chosen = self.value(node.body if test.data else node.orelse, scope)
        return lowest(chosen.data, test, chosen)

    def subscript(self, node, scope):
        container, index = self.values([node.value, node.slice], scope)
        return lowest(container.data[index.data], container, index)

    def slice(self, node, scope):
        bounds = self.values([bound or ast.Constant(None) for bound in (node.lower, node.upper)], scope)
        return lowest(slice(*(bound.data for bound in bounds)), *bounds)

    def attribute(self, node, scope):
        owner = self.value(node.value, scope)
        if node.attr in ("conf", "kind", "source"):
            tag = getattr(own_tags(owner), node.attr)
            tag = "x" if tag == EXACT else tag
            if isinstance(owner.data, dict) and owner.data.get(node.attr, tag) != tag:
                raise TypeError
            return Tagged(tag)
        return lowest(owner.data[node.attr], owner)

    def elements(self, node, clauses, scope, seen):
        if not clauses:
            parts = self.values(
                [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt], scope
            )
            seen += parts
            yield (parts[0].data, parts[1].data) if parts[1:] else parts[0].data
            return
        seen.append(self.value(clauses[0].iter, scope))
        inner = scope.new_child()
        for _ in self.rounds(clauses[0].target, seen[-1], inner):
            if all(seen.append(self.value(test, inner)) or seen[-1].data for test in clauses[0].ifs):
                yield from self.elements(node, clauses[1:], inner, seen)

    def listcomp(self, node, scope):
        seen, build = [], dict if isinstance(node, ast.DictComp) else list
        return lowest(build(self.elements(node, node.generators, scope, seen)), *seen)

    dictcomp = listcomp

    def argument(self, node, scope, seen, callback_conf):
        if isinstance(node, ast.GeneratorExp):
            return self.elements(node, node.generators, scope, seen)
        if isinstance(node, ast.Lambda):

            def callback(item):
                inner = scope.new_child({node.args.args[0].arg: Tagged(item, callback_conf[0])})
                seen.append(self.value(node.body, inner))
                return seen[-1].data

            return callback
        seen.append(self.value(node, scope))
        return seen[-1].data

    def call(self, node, scope):
        match node.func:
            case ast.Lambda(args=ast.arguments(args=[parameter]), body=body):
                return self.value(body, scope.new_child({parameter.arg: self.value(node.args[0], scope)}))
            case ast.Attribute(value=receiver, attr=name):
                owner, *args = self.values([receiver, *node.args], scope)
                if not any(isinstance(owner.data, kind) and name == known for kind, known in METHODS):
                    raise TypeError
                return lowest(getattr(owner.data, name)(*(arg.data for arg in args)), owner, *args)
            case ast.Name(id="load"):
                return self.load(self.value(node.args[0], scope).data)
            case ast.Name(id=name) if name in self.functions:
                args = self.values(node.args, scope)
                return self.run(
                    name, args, {word.arg: self.value(word.value, scope) for word in node.keywords}
                )
        seen, callback_conf = [], []
        args = [self.argument(arg, scope, seen, callback_conf) for arg in node.args]
        named = {word.arg: self.argument(word.value, scope, seen, callback_conf) for word in node.keywords}
        callback_conf.append(lowest(None, *seen).conf)
        return lowest(LIBRARY[node.func.id](*args, **named), *seen)

    def load(self, uri):
        raw = self.facts[uri]
        if not isinstance(raw, dict):
            return Tagged(raw, 5, "exhibit", uri)
        record = Record(raw)
        record.tags = Tagged(record, raw["conf"], "exhibit", uri)
        return record.tags
