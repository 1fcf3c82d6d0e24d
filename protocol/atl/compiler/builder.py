"""What every compilation rule works with: compiled values, variables in scope, and their tags."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from protocol.atl.compiler.shapes import ANY, Shape, either
from protocol.atl.compiler.writer import Writer
from protocol.atl.errors import AtlError
from protocol.atl.limits import Limits
from protocol.atl.runtime.calls import Signature
from protocol.atl.runtime.library import library_for

_INLINE_CHARS_MAX = 120


class Value(NamedTuple):
    """A compiled expression. Its `tags` may be read only after `code` has been evaluated."""

    code: str
    shape: Shape = ANY
    tags: tuple[str, ...] = ()
    """Variables whose lowest is this value's confidence. With none, it is exact."""
    settled: bool = False
    """`code` is a bound name or a literal: free to evaluate, at any time, any number of times."""
    keeps_origin: bool = False
    """The value is passed on as it came, so its one tag keeps kind and source."""

    @property
    def tag(self) -> str:
        """Code for the value's tag."""
        match self.tags:
            case ():
                return "EXACT"
            case (only,):
                return only if self.keeps_origin else f"+{only}"
            case (first, second):
                return f"+({first} if {first} < {second} else {second})"
        return f"+min({', '.join(self.tags)})"


def tags_of(values: Iterable[Value]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tag for value in values for tag in value.tags))


@dataclass(slots=True)
class Variable:
    """`shape` and `tagged` cover every assignment seen so far; `shape` is `None` before the first."""

    code: str
    tag: str
    shape: Shape | None = None
    tagged: bool = False
    keeps_origin: bool = True


class Callee(NamedTuple):
    """A `fn`: the names of its generated code and of its `Compiled` value."""

    code: str
    value: str
    signature: Signature


class Builder:
    def __init__(
        self,
        out: Writer,
        limits: Limits,
        rules: Mapping[type, Callable[[Builder, Any], Value]],
        *,
        tagged: bool,
        origins: bool,
    ) -> None:
        self.out = out
        self.limits = limits
        self.library = library_for(limits)
        self.tagged = tagged
        """Whether any value in this program can be less than exact."""
        self.origins = origins
        """Whether anything could tell that a value was asserted."""
        self.callees: dict[str, Callee] = {}
        self.scope: ChainMap[str, Variable] = ChainMap()
        self.bound: dict[str, None] = {}
        """The code of each variable that is certain to have a value here, oldest first."""
        self.revised = False
        """Whether an assignment has contradicted what earlier code assumed of a variable."""
        self.counted: frozenset[str] | None = frozenset()
        """Tags that the enclosing expression includes anyway, or `None` if it ignores confidence."""
        self.passing: set[ast.expr] = set()
        """Sums and products that nothing can keep, and which so need no size check."""
        self._rules = rules

    @property
    def wants_tags(self) -> bool:
        return self.tagged and self.counted is not None

    def value(self, node: ast.expr) -> Value:
        """The caller must evaluate the result before it emits anything else."""
        return self._rules[type(node)](self, node)

    def operand(self, node: ast.expr) -> Value:
        return self.settle(self.value(node))

    def operands(self, nodes: Iterable[ast.expr]) -> list[Value]:
        """For code that evaluates each once, in order. One is stored only if a later one needs a line."""
        slots = self.out.slots
        compiled = [(len(slots), self.value(node), self.out.emit()) for node in nodes]
        values, end, lines_follow = [], len(slots), False
        for start, value, slot in reversed(compiled):
            if value.settled:
                values.append(value)
            elif lines_follow or len(value.code) > _INLINE_CHARS_MAX:
                values.append(value._replace(code=self.out.fresh(), settled=True))
                slot.text = f"{values[-1].code} = {value.code}"
            else:
                values.append(value._replace(code=f"({value.code})"))
            lines_follow, end = lines_follow or any(each.text for each in slots[start:end]), start
        return values[::-1]

    def argument(self, node: ast.expr) -> Value:
        """An operand with its own true tag, whatever the enclosing expression needs."""
        with self.counting(frozenset()):
            return self.operand(node)

    def condition(self, node: ast.expr) -> str:
        with self.counting(None):
            return self.value(node).code

    def settle(self, value: Value) -> Value:
        return value if value.settled else value._replace(code=self.out.store(value.code), settled=True)

    def returned(self, code: str, shape: Shape = ANY) -> Value:
        """The value of a call that leaves its tag in `rt.tag`."""
        if not self.wants_tags:
            return Value(code, shape)
        return Value(
            self.out.store(code), shape, (self.out.store("rt.tag"),), settled=True, keeps_origin=True
        )

    def finish(self, value: Value) -> None:
        """Return `value` from the current function."""
        if self.tagged:
            value = self.settle(value)
            self.out.emit(f"rt.tag = {value.tag}")
        self.out.emit(f"return {value.code}")

    def fail(self, error: AtlError) -> Value:
        """Raise a copy of `error` if this point is reached."""
        self.out.emit(f"raise AtlError({error.error_class!a}, {error.message!a}, {error.hint!a})")
        return Value("None", settled=True)

    def note(self, code: str) -> None:
        """`State.note`, written out so that a line past the limit is counted without being built."""
        self.out.emit("rt.room = room = rt.room - 1")
        self.out.emit(f"if room >= 0: rt.trace.append({code})")

    def declare(self, name: str) -> Variable:
        variable = self.scope[name] = Variable(self.out.fresh("v"), self.out.fresh("c"))
        self.out.names[variable.code] = name
        return variable

    def declare_parameter(self, name: str) -> Variable:
        variable = self.declare(name)
        self.assume_nothing(variable)
        self.bound[variable.code] = None
        return variable

    def assume_nothing(self, variable: Variable) -> None:
        variable.shape, variable.tagged = ANY, self.tagged

    def read(self, variable: Variable) -> Value:
        if variable.shape is None:
            self.assume_nothing(variable)
        if variable.code not in self.bound:
            self.out.emit(variable.code)  # Fails here, in order, if it has no value.
        tags = (variable.tag,) if variable.tagged else ()
        return Value(variable.code, variable.shape or ANY, tags, True, variable.keeps_origin)

    def assign(self, variable: Variable, value: Value) -> None:
        before = variable.shape, variable.tagged
        variable.shape = either(variable.shape or value.shape, value.shape)
        variable.tagged |= bool(value.tags)
        self.revised |= before[0] is not None and before != (variable.shape, variable.tagged)
        if value.code != variable.code:
            self.out.emit(f"{variable.code} = {value.code}")
        if variable.tagged:
            self.out.emit(f"{variable.tag} = {value.tag}")
        self.bound[variable.code] = None

    @contextmanager
    def function(self, name: str, parameters: list[Variable], extra: Iterable[str] = ()) -> Iterator[None]:
        """The body of a `fn` or lambda. `d` is its depth in the call stack."""
        codes = [each.code for each in parameters] + [
            f"{each.tag}=EXACT" for each in parameters if self.tagged
        ]
        with self.block(f"def {name}({', '.join(['d', *codes, *extra])})"), self.counting(frozenset()):
            with self.out.block(f"if d > {self.limits.call_depth}"):
                message = f"calls are nested more than {self.limits.call_depth:,} deep"
                self.fail(AtlError("limit", message, "Check the recursion's base case, or use a loop."))
            yield

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """A block that may not run to its end, so what it binds is uncertain afterwards."""
        certain = len(self.bound)
        with self.out.block(header):
            yield
        while len(self.bound) > certain:
            self.bound.popitem()

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        self.scope = self.scope.new_child()
        yield
        self.scope = self.scope.parents

    @contextmanager
    def counting(self, tags: frozenset[str] | None) -> Iterator[None]:
        outer, self.counted = self.counted, tags
        yield
        self.counted = outer
