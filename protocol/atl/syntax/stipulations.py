"""An `S` keeps its first result for good, so one that could give another result later is refused.

The function is read once from the top, noting which names vary at each line. A name that is bound in
an `if`, a loop or a `try` varies afterwards if anything that was read there does.
"""

from __future__ import annotations

import ast
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from protocol.atl.errors import AtlError
from protocol.atl.syntax import tree


class _Cause(NamedTuple):
    """Why a value varies. Of two causes, the lesser holds in more of the function."""

    loops: float
    """How many loops enclose the place where it holds: none, for a parameter."""
    name: str


_CONSTANT = _Cause(float("inf"), "")


def check_stipulations(function: tree.Definition) -> None:
    """Raises `AtlError` for the first `S` that depends on a parameter or on a loop that it is in."""
    spellings = defaultdict(set)
    for statement in function.statements:
        if isinstance(statement, tree.Stipulation):
            spellings[statement.name].add(ast.dump(statement.value))
    if spellings:
        rivals = {name for name, found in spellings.items() if len(found) > 1}
        _Reader(function.parameters, rivals).block(function.body, _CONSTANT)


class _Reader:
    def __init__(self, parameters: Iterable[str], rivals: set[str]) -> None:
        self._causes = ChainMap({name: _Cause(0, name) for name in parameters})
        self._rivals = rivals
        """Names with several `S` statements that differ, so that it matters which is reached."""
        self._captors: dict[str, list[str]] = defaultdict(list)
        """For each name, those that hold a lambda which will read it when called."""
        self._captured_causes: dict[str, _Cause] = {}
        self._loops = 0

    def block(self, statements: tree.Block, guard: _Cause) -> _Cause:
        """The least cause of all that the block reads. `guard` is that of its being reached."""
        least, objections = _CONSTANT, []
        for statement in statements:
            read = self._read(statement.expressions())
            match statement:
                case tree.Objection():
                    objections.append(read)
                case tree.RulingDone():
                    objections.pop()
                case tree.Stipulation(name=name):
                    _refuse_unless_constant(statement, min(read, guard) if name in self._rivals else read)
                    self._causes[name] = _CONSTANT
                case tree.Ruling(name=name):
                    self._bind(statement, min(read, objections.pop(), self._cause(name)))
                case tree.Assertion(name=name, adds=True):
                    read = min(read, self._cause(name))
                    self._bind(statement, read)
                case tree.Binding():
                    self._bind(statement, read)
                case tree.If() | tree.For() | tree.While() | tree.Try():
                    read = self._compound(statement, guard)
                    self._vary(_bound_in([statement]), read)
            least = min(least, read)
        return least

    def _compound(self, statement: tree.Statement, guard: _Cause) -> _Cause:
        if isinstance(statement, tree.For | tree.While):
            return self._loop(statement, guard)
        if isinstance(statement, tree.Try):
            tried = self._inner(statement.body, guard)
            self._vary(_bound_in([statement]), tried)
            return min(tried, self._inner(statement.handler, min(guard, tried)))
        assert isinstance(statement, tree.If)
        tested = self._read(branch.test for branch in statement.branches)
        bodies = [*(branch.body for branch in statement.branches), statement.otherwise]
        return min(tested, *(self._inner(body, min(guard, tested)) for body in bodies))

    def _loop(self, loop: tree.For | tree.While, guard: _Cause) -> _Cause:
        header = self._read(loop.expressions()[-1:])
        self._loops += 1
        self._causes = self._causes.new_child(dict.fromkeys(loop.binds(), header))
        for name in _bound_in([loop]):
            self._vary([name], _Cause(self._loops, name))
        least = min(header, self.block(loop.body, min(guard, header)))
        self._causes = self._causes.parents
        self._loops -= 1
        return least if least.loops <= self._loops else _CONSTANT

    def _inner(self, statements: tree.Block, guard: _Cause) -> _Cause:
        self._causes = self._causes.new_child()
        least = self.block(statements, guard)
        self._causes = self._causes.parents
        return least

    def _bind(self, statement: tree.Binding, cause: _Cause) -> None:
        self._set(statement.name, cause)
        if isinstance(statement.value, ast.Lambda):
            for name in _free_names(statement.value):
                self._captors[name].append(statement.name)

    def _vary(self, names: Iterable[str], cause: _Cause) -> None:
        for name in names:
            self._set(name, min(cause, self._cause(name)))

    def _set(self, name: str, cause: _Cause) -> None:
        self._causes[name] = cause
        pending = [] if cause is _CONSTANT else [name]
        while pending:
            captors = self._captors.pop(pending.pop(), [])
            self._captured_causes.update(dict.fromkeys(captors, _Cause(0, cause.name)))
            pending += captors

    def _cause(self, name: str) -> _Cause:
        return self._captured_causes.get(name) or self._causes.get(name, _CONSTANT)

    def _read(self, expressions: Iterable[ast.expr]) -> _Cause:
        return min((self._cause(name) for it in expressions for name in _free_names(it)), default=_CONSTANT)


def _refuse_unless_constant(statement: tree.Stipulation, cause: _Cause) -> None:
    if cause is not _CONSTANT:
        message = f"S {statement.name} depends on {cause.name!r}, but keeps its first result for good"
        raise AtlError("syntax", message, "Use Q or A for a value that varies.", statement.line)


def _bound_in(block: tree.Block) -> set[str]:
    return {name for statement in tree.walk(block) for name in statement.binds()}


def _free_names(node: ast.AST, hidden: frozenset[str] = frozenset()) -> Iterator[str]:
    match node:
        case ast.Name(id=name) if name not in hidden:
            yield name
        case ast.Lambda(args=args, body=body):
            yield from _free_names(args, hidden)
            yield from _free_names(body, hidden | {arg.arg for arg in args.posonlyargs + args.args})
        case _:
            for clause in getattr(node, "generators", ()):
                yield from _free_names(clause.iter, hidden)
                hidden |= set(tree.names_in(clause.target))
                for test in clause.ifs:
                    yield from _free_names(test, hidden)
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.comprehension):
                    yield from _free_names(child, hidden)
