"""A parsed program. Expressions are Python `ast` nodes that have passed the whitelist."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property


@dataclass
class Statement:
    line: int

    def expressions(self) -> list[ast.expr]:
        return [field for field in vars(self).values() if isinstance(field, ast.expr)]

    def blocks(self) -> list[Block]:
        return [field for field in vars(self).values() if isinstance(field, list)]

    def binds(self) -> list[str]:
        return []


Block = list[Statement]


@dataclass
class Binding(Statement):
    name: str
    value: ast.expr

    def binds(self) -> list[str]:
        return [self.name]


class Query(Binding):
    """`Q name = value`"""


class Exhibit(Binding):
    """`X name = value`"""


class Stipulation(Binding):
    """`S name = value`"""


class Ruling(Binding):
    """`R name = value`"""


@dataclass
class Assertion(Binding):
    """`A name = value`, with an optional confidence (infinite for `Ax`), or with `+=`."""

    conf: float | None
    adds: bool


@dataclass
class Objection(Statement):
    reason: str
    test: ast.expr


@dataclass
class Done(Statement):
    value: ast.expr


@dataclass
class RulingDone(Statement):
    value: ast.expr


@dataclass
class Jump(Statement):
    keyword: str


@dataclass
class Branch(Statement):
    test: ast.expr
    body: Block


@dataclass
class If(Statement):
    branches: list[Branch]
    otherwise: Block


@dataclass
class While(Statement):
    test: ast.expr
    body: Block


@dataclass
class For(Statement):
    target: ast.expr
    iterable: ast.expr
    body: Block

    def binds(self) -> list[str]:
        return names_in(self.target)


@dataclass
class Try(Statement):
    body: Block
    error_name: str | None
    handler: Block

    def binds(self) -> list[str]:
        return [self.error_name] if self.error_name else []


@dataclass(eq=False)
class Definition:
    """One `fn`. It hashes by identity, which is how compiled code is looked up."""

    line: int
    name: str
    parameters: dict[str, ast.expr | None]
    """Each parameter's default, in order."""
    body: Block

    @cached_property
    def statements(self) -> list[Statement]:
        return list(walk(self.body))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        roots = [default for default in self.parameters.values() if default]
        roots += [root for statement in self.statements for root in statement.expressions()]
        return [node for root in roots for node in ast.walk(root)]

    @cached_property
    def local_names(self) -> list[str]:
        bound = [name for statement in self.statements for name in statement.binds()]
        return list(dict.fromkeys([*self.parameters, *bound]))

    @cached_property
    def mentioned_names(self) -> list[str]:
        return sorted({node.id for node in self.nodes if isinstance(node, ast.Name)})


@dataclass(frozen=True, eq=False)
class Program:
    source: str
    functions: dict[str, Definition]


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in statement.blocks():
            yield from walk(inner)


def names_in(expression: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(expression) if isinstance(node, ast.Name)]
