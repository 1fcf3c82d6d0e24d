"""Blocks, control flow and objections."""

from __future__ import annotations

import ast

from protocol.atl.compiler import bindings, shapes
from protocol.atl.compiler.builder import Builder, Value
from protocol.atl.compiler.comprehensions import loop_target
from protocol.atl.runtime.failures import OpenObjection, Place
from protocol.atl.syntax import tree
from protocol.atl.syntax.checks import unresolved

_NESTED_BRANCHES_MAX = 2


class Statements:
    """Compiles one function's body. Which objections are open at each line is known without running it."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._out = builder.out
        self._open: OpenObjection | None = None
        self._open_outside_loop: OpenObjection | None = None

    def block(self, statements: tree.Block) -> None:
        for statement in statements:
            self._move_to(statement.line)
            self._simple(statement)

    def _simple(self, statement: tree.Statement) -> None:
        match statement:
            case tree.Query():
                bindings.query(self._builder, statement)
            case tree.Exhibit():
                bindings.traced(self._builder, statement, "X")
            case tree.Stipulation():
                bindings.stipulation(self._builder, statement)
            case tree.Assertion():
                bindings.assertion(self._builder, statement)
            case tree.Objection():
                self._objection(statement)
            case tree.Ruling() | tree.RulingDone():
                self._ruling(statement)
            case tree.Done():
                self._done(statement)
            case _:
                self._control(statement)

    def _control(self, statement: tree.Statement) -> None:
        match statement:
            case tree.If():
                self._conditional(statement)
            case tree.While():
                self._while(statement)
            case tree.For():
                self._for(statement)
            case tree.Try():
                self._try(statement)
            case tree.Jump() if self._open and self._open is not self._open_outside_loop:
                self._builder.fail(unresolved(self._open.objection))
            case tree.Jump():
                self._out.emit(statement.keyword)

    def _objection(self, statement: tree.Objection) -> None:
        flag = self._out.store(f"not not ({self._builder.condition(statement.test)})")
        label = f"#{statement.line} O:{statement.reason} "
        self._builder.note(f"{label + 'triggered'!a} if {flag} else {label + 'not triggered'!a}")
        self._open = OpenObjection(statement, flag, self._open, self._open_count + 1)

    def _ruling(self, statement: tree.Ruling | tree.RulingDone) -> None:
        assert self._open, "the parser pairs every ruling with an objection"
        flag, self._open = self._open.flag, self._open.outer
        self._move_to(statement.line)
        with self._builder.block(f"if {flag}"):
            if isinstance(statement, tree.RulingDone):
                self._builder.note(f"'#{statement.line} R D'")
                self._done(statement)
            else:
                bindings.traced(self._builder, statement, "R")

    def _done(self, statement: tree.Done | tree.RulingDone) -> None:
        if self._open:
            self._builder.fail(unresolved(self._open.objection))
        else:
            self._builder.finish(self._builder.value(statement.value))

    def _conditional(self, statement: tree.If) -> None:
        # A condition may take several lines, which `elif` cannot hold. A short chain nests instead, and a
        # flag keeps a long one flat.
        if len(statement.branches) <= _NESTED_BRANCHES_MAX:
            first, *rest = statement.branches
            self._branch(
                first, [tree.If(rest[0].line, rest, statement.otherwise)] if rest else statement.otherwise
            )
            return
        undecided, last = self._out.store("True"), statement.branches[-1]
        for branch in statement.branches:
            with self._builder.block(f"if {undecided}"):
                self._branch(branch, statement.otherwise if branch is last else [], f"{undecided} = False")

    def _branch(self, branch: tree.Branch, otherwise: tree.Block, when_taken: str = "") -> None:
        self._move_to(branch.line)
        with self._builder.block(f"if ({self._builder.condition(branch.test)})"):
            self._out.emit(when_taken)
            self.block(branch.body)
        if otherwise:
            with self._builder.block("else"):
                self.block(otherwise)

    def _while(self, statement: tree.While) -> None:
        builder, cap = self._builder, self._builder.limits.loop_iterations
        with builder.block(f"for _ in repeat(None, {cap})"):
            self._out.emit(f"if not ({builder.condition(statement.test)}): break")
            self._loop_body(statement.body)
        self._move_to(statement.line)
        with builder.block("else"):
            self._out.emit(f"if ({builder.condition(statement.test)}): raise LoopCapReached({cap})")

    def _for(self, statement: tree.For) -> None:
        builder, out = self._builder, self._out
        iterable = builder.operand(statement.iterable)
        tags = (out.store(f"+{iterable.tag}"),) if iterable.tags else ()
        elements: list[tuple[str, Value]] = []

        def bind(name: str, shape: shapes.Shape) -> str:
            # Several names are bound only once all are known, since unpacking may fail halfway.
            code = builder.scope[name].code if isinstance(statement.target, ast.Name) else out.fresh()
            elements.append((name, Value(code, shape, tags, keeps_origin=True)))
            return elements[-1][1].code

        target = loop_target(statement.target, iterable.shape.element, bind)
        with builder.block(f"for {target} in capped({iterable.code})"):
            for name, element in elements:
                builder.assign(builder.scope[name], element)
            self._loop_body(statement.body)

    def _loop_body(self, body: tree.Block) -> None:
        outer, self._open_outside_loop = self._open_outside_loop, self._open
        self.block(body)
        self._open_outside_loop = outer

    def _try(self, statement: tree.Try) -> None:
        builder, out = self._builder, self._out
        message = out.store("None")
        with builder.block("try"):
            self.block(statement.body)
        with builder.block("except PROGRAM_FAILURES as error"):
            out.emit("if not is_catchable(error): raise")
            out.emit(f"{message} = explain(rt, error, {self._open_count}).message")
        with builder.block(f"if {message} is not None"):
            if statement.error_name:
                builder.assign(builder.scope[statement.error_name], Value(message, shapes.STR))
            self.block(statement.handler)

    @property
    def _open_count(self) -> int:
        return self._open.depth if self._open else 0

    def _move_to(self, line: int) -> None:
        self._out.place = Place(line, self._open)
