"""Calling a function that is only known at run time.

Compiled code takes the call depth, its arguments and then their tags, and leaves its result's tag
in `State.tag`. Code in which every value is exact takes and leaves no tags.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from protocol.atl.errors import AtlError, did_you_mean
from protocol.atl.runtime.library import TAKES_FUNCTION_FIRST, TAKES_KEY, Builtin, Native
from protocol.atl.runtime.state import State
from protocol.atl.runtime.tags import EXACT, Tag
from protocol.atl.runtime.values import Function, preview, type_name

OMITTED = object()
"""Passed for a parameter whose default the callee must supply."""


class Signature(msgspec.Struct, frozen=True):
    name: str
    parameters: tuple[str, ...]
    optional: frozenset[str]
    tagged: bool

    def bind(self, count: int, keywords: Sequence[str]) -> list[int | None]:
        """For each parameter, which of `count` arguments fills it. The last ones are named by `keywords`."""
        positional = count - len(keywords)
        if positional > len(self.parameters):
            raise self._mismatch(f"got {positional} argument{'s' * (positional != 1)}")
        given = dict(zip(self.parameters, range(positional), strict=False))
        for index, word in enumerate(keywords, start=positional):
            if word in given:
                raise self._mismatch(f"got {word!r} twice")
            if word not in self.parameters:
                raise self._mismatch(f"has no parameter {word!r}", did_you_mean(word, self.parameters))
            given[word] = index
        for parameter in self.parameters:
            if parameter not in given and parameter not in self.optional:
                raise self._mismatch(f"needs a value for {parameter!r}")
        return [given.get(parameter) for parameter in self.parameters]

    def _mismatch(self, problem: str, hint: str | None = None) -> AtlError:
        return AtlError("runtime", f"{self.name}({', '.join(self.parameters)}) {problem}", hint)


class Compiled(Function):
    """A `fn` or a lambda."""

    __slots__ = ("code", "signature")

    def __init__(self, signature: Signature, code: Native) -> None:
        self.name = signature.name
        self.signature = signature
        self.code = code

    def run(self, depth: int, args: Sequence[Any], tags: Sequence[Tag], keywords: Sequence[str] = ()) -> Any:
        signature = self.signature
        if keywords or len(args) != len(signature.parameters):
            order = signature.bind(len(args), keywords)
            args = [OMITTED if index is None else args[index] for index in order]
            tags = [EXACT if index is None else tags[index] for index in order]
        if not signature.tagged:
            return self.code(depth + 1, *args)
        return self.code(depth + 1, *args, *tags)


class Fetching(Function):
    """`load`, `load_all` or `refetch`, which leave their result's tag as a `fn` does."""

    __slots__ = ("native",)

    def __init__(self, native: Native) -> None:
        self.name = native.__name__
        self.native = native


def call(
    state: State,
    depth: int,
    callee: Any,
    callee_tag: Tag,
    args: Sequence[Any],
    tags: Sequence[Tag],
    keywords: Sequence[str] = (),
) -> Any:
    """The result of any call; its tag is left in `state.tag`."""
    if isinstance(callee, Compiled):
        return callee.run(depth, args, tags, keywords)
    split = len(args) - len(keywords)
    positional, named = list(args[:split]), dict(zip(keywords, args[split:], strict=True))
    if isinstance(callee, Fetching):
        return callee.native(*positional, **named)
    if not isinstance(callee, Builtin):
        raise AtlError("runtime", f"cannot call the {type_name(callee)} {preview(callee)}")
    seen = {+min([callee_tag, *tags])}
    if callee.name in TAKES_FUNCTION_FIRST and positional:
        positional[0] = _callback(state, depth, positional[0], len(positional) - 1, seen)
    elif callee.name in TAKES_KEY and "key" in named:
        named["key"] = _callback(state, depth, named["key"], 1, seen)
    result = state.library.guards.fits(callee.native(*positional, **named))
    state.tag = +min(seen)
    return result


def _callback(state: State, depth: int, callee: Any, arity: int, seen: set[Tag]) -> Callable[..., Any] | None:
    """`callee` as Python can call it. Its arguments carry the tag in `seen`, and its results' join it."""
    if callee is None:
        return None
    [tag] = seen
    tags = [tag] * arity

    def call_any(*args: Any) -> Any:
        result = call(state, depth, callee, tag, args, tags)
        seen.add(state.tag)
        return result

    if not isinstance(callee, Compiled) or not arity == len(callee.signature.parameters) == 1:
        return call_any
    code, inner_depth = callee.code, depth + 1

    def call_tagged(item: Any) -> Any:
        result = code(inner_depth, item, tag)
        seen.add(state.tag)
        return result

    return call_tagged if callee.signature.tagged else lambda item: code(inner_depth, item)
