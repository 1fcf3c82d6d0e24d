"""ATL values as strict JSON data, with size and depth counted on the way."""

from __future__ import annotations

import json
import math
from typing import Any

import msgspec

from protocol.atl.errors import AtlError, over_limit
from protocol.atl.limits import Limits
from protocol.atl.runtime.values import Set, preview, type_name
from protocol.plain import is_plain


def to_json(value: Any, limits: Limits, what: str, *, lossy: bool = False) -> Any:
    """A copy of `value` made only of JSON's types. Tuples become arrays.

    With `lossy`, so do sets and ranges, and scalar keys become strings. Raises `AtlError`, which
    calls the value `what`: class `runtime` if it has no JSON form, `limit` if it is too large.
    """
    converter = _Converter(limits, what, lossy)
    data = value if is_json(value, limits) else converter.convert(value, 1)
    try:
        encoded = msgspec.json.encode(data)
    except UnicodeEncodeError:
        raise converter.no_form("half of a surrogate pair") from None
    if len(encoded) > limits.result_bytes:
        raise converter.too_large()
    return msgspec.json.decode(encoded)


def is_json(value: Any, limits: Limits) -> bool:
    return is_plain(value, limits.nesting, limits.result_bytes, limits.integer_bits)


class _Converter:
    __slots__ = ("_done", "_least_bytes", "_limits", "_lossy", "_what")

    def __init__(self, limits: Limits, what: str, lossy: bool) -> None:
        self._limits = limits
        self._what = what
        self._lossy = lossy
        self._least_bytes = 0
        # A part that is shared is counted each time but converted once, so a doubled list fails at once.
        self._done: dict[tuple[int, int], tuple[Any, int]] = {}

    def convert(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            self._least_bytes += len(value) + 2
            return str(value)
        if isinstance(value, int):
            if value.bit_length() > self._limits.integer_bits:
                raise over_limit("an integer", self._limits.integer_bits, "bits")
            self._least_bytes += value.bit_length() // 4 + 1
            return value
        if value is None or (isinstance(value, float) and math.isfinite(value)):
            self._least_bytes += 3
            return value
        return self._container(value, depth)

    def _container(self, value: Any, depth: int) -> Any:
        if depth > self._limits.nesting:
            raise over_limit(self._what, self._limits.nesting, "levels of nesting")
        key, before = (id(value), depth), self._least_bytes
        if key not in self._done:
            data = self._object(value, depth) if isinstance(value, dict) else self._array(value, depth)
            self._done[key] = data, self._least_bytes - before + len(data) + 1
        data, size_bytes = self._done[key]
        self._least_bytes = before + size_bytes
        if self._least_bytes > self._limits.result_bytes:
            raise self.too_large()
        return data

    def _array(self, value: Any, depth: int) -> list[Any]:
        if not isinstance(value, (list, tuple, Set, range) if self._lossy else (list, tuple)):
            raise self.no_form(preview(value) if isinstance(value, float) else f"a {type_name(value)}")
        if isinstance(value, range) and value[self._limits.container_items :]:
            raise over_limit("a collection", self._limits.container_items, "items")
        return [self.convert(item, depth + 1) for item in value]

    def _object(self, value: dict[Any, Any], depth: int) -> dict[str, Any]:
        data = {
            key if type(key) is str else self._key(key): self.convert(item, depth + 1)
            for key, item in value.items()
        }
        if len(data) < len(value):
            raise self.no_form("two keys with the same spelling")
        self._least_bytes += sum(map(len, data))
        return data

    def _key(self, key: Any) -> str:
        if isinstance(key, str):
            return str(key)
        if self._lossy and isinstance(key, int | float | None):
            return json.dumps(self.convert(key, 1))
        raise self.no_form(f"a key of type {type_name(key)}")

    def no_form(self, part: str) -> AtlError:
        return AtlError("runtime", f"{self._what} holds {part}, which JSON cannot express")

    def too_large(self) -> AtlError:
        return over_limit(self._what, self._limits.result_bytes, "bytes of JSON")
