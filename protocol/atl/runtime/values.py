"""The values that ATL adds to JSON's, tuples and ranges, and how any value is shown briefly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

_PREVIEW_CHARS = 60
_PREVIEW_INTEGER = 10**_PREVIEW_CHARS


def rename(kind: type, name: str) -> None:
    """Python's own error messages quote a type's name to the program's author."""
    kind.__module__, kind.__name__, kind.__qualname__ = "builtins", name, name


class Function:
    """A function as a value. Python cannot call it, so no C routine runs ATL code behind our back."""

    __slots__ = ("name",)
    name: str

    def __init_subclass__(cls) -> None:
        rename(cls, "function")

    def __repr__(self) -> str:
        return f"<fn {self.name}>"


def _closed(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        result = operation(self, other)
        return result if result is NotImplemented else Set(result)

    return method


class Set(frozenset[Any]):
    """A set that iterates in sorted order, so that every process gives the same answer."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __or__ = _closed(frozenset.__or__)
    __and__ = _closed(frozenset.__and__)
    __sub__ = _closed(frozenset.__sub__)
    __xor__ = _closed(frozenset.__xor__)

    def __iter__(self) -> Iterator[Any]:
        members = list(super().__iter__())
        types = set(map(type, members))
        members.sort(key=None if types in ({str}, {int}) else _set_order)
        return iter(members)

    def __repr__(self) -> str:
        return "{" + ", ".join(map(repr, self)) + "}" if self else "set()"


rename(Set, "set")


def _set_order(member: Any) -> tuple[str, Any]:
    if isinstance(member, tuple):
        return "tuple", tuple(map(_set_order, member))
    if isinstance(member, str | int | float) and member == member:
        return type(member).__name__, member
    return type(member).__name__ + "?", repr(member)


def type_name(value: object) -> str:
    return type(value).__name__


def preview(value: Any) -> str:
    """A short description, in constant time, for trace lines and messages."""
    kind = type(value)
    if kind is int and not -_PREVIEW_INTEGER < value < _PREVIEW_INTEGER:
        return f"<int of {value.bit_length()} bits>"
    if kind is int or kind is float:
        return repr(value)
    if isinstance(value, str):
        return repr(value[:_PREVIEW_CHARS]) + "..." * (len(value) > _PREVIEW_CHARS)
    if isinstance(value, dict | list | tuple | Set):
        return f"<{kind.__name__} of {len(value)}>"
    return "<range>" if kind is range else repr(value)


def members(container: Any) -> Iterable[Any]:
    """Everything directly inside a container, in no particular order."""
    if isinstance(container, dict):
        return [*container, *container.values()]
    return frozenset.__iter__(container) if isinstance(container, Set) else container
