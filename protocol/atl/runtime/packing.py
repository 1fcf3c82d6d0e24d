"""A stipulated value as JSON that gives the very same value back in another process.

A transcript turns a tuple into an array and has no place for a set. An agent's own stipulations must
not change type when it moves to another worker, so those that JSON would alter are kept packed as well.
A scalar stands for itself, and anything else is `[type, ...parts]`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from protocol.atl.limits import Limits
from protocol.atl.runtime.jsonform import is_json
from protocol.atl.runtime.tags import EXACT_CONF, ExactConf, Fetched, Origin, Tag, tag_exhibit, to_conf
from protocol.atl.runtime.values import Set


class Packed(msgspec.Struct, frozen=True):
    value: Any
    conf: int | str
    source: str | None


class CannotPack(Exception):
    """The value holds a function or half a surrogate pair, or is past the limits of a fact."""


def pack(value: Any, tag: Tag, limits: Limits) -> Packed | None:
    """`None` if plain JSON loses nothing. Raises `CannotPack`."""
    source = tag.source if isinstance(tag, Origin) else None
    if source is None and is_json(value, limits):
        return None
    parts = _Packer(limits).pack(value, 0)
    with suppress(ValueError):
        if len(msgspec.json.encode(parts)) <= limits.result_bytes:
            return Packed(parts, to_conf(tag), source)
    raise CannotPack


def unpack(parts: Any) -> Any:
    if not isinstance(parts, list):
        return parts
    return _BUILDERS[parts[0]](list(map(unpack, parts[1:])))


_BUILDERS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "set": Set,
    "dict": lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    "range": lambda parts: range(*parts),
    "float": lambda parts: float(*parts),
    "exact": lambda parts: EXACT_CONF,
    "fetched": lambda parts: tag_exhibit(*parts)[0],
}


class _Packer:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._least_bytes = 0
        # A shared part is counted each time but packed once. It is held here so that its id stays its own.
        self._done: dict[tuple[int, int], tuple[Any, list[Any], int]] = {}

    def pack(self, value: Any, depth: int) -> Any:
        kind, key = type(value), (id(value), depth)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            self._least_bytes += 1 + (
                len(value) if kind is str else value.bit_length() // 4 if kind is int else 0
            )
            return value
        if depth > self._limits.nesting:
            raise CannotPack
        before = self._least_bytes
        if key not in self._done:
            name, parts = _taken_apart(value)
            packed = [name, *(self.pack(part, depth + 1) for part in parts)]
            self._done[key] = value, packed, self._least_bytes - before + 2
        _, packed, size_bytes = self._done[key]
        self._least_bytes = before + size_bytes
        if self._least_bytes > self._limits.result_bytes:
            raise CannotPack
        return packed


def _taken_apart(value: Any) -> tuple[str, Any]:
    match value:
        case Fetched(tag=Origin(source=uri)):
            return "fetched", (uri, dict(value))
        case dict():
            return "dict", (part for pair in value.items() for part in pair)
        case list() | tuple() | Set():
            return type(value).__name__, value
        case range():
            return "range", (value.start, value.stop, value.step)
        case float():
            return "float", (repr(value),)
        case ExactConf():
            return "exact", ()
    raise CannotPack
