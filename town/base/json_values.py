"""JSON that someone else wrote, as values that are safe to hash, walk and record."""

import codecs
from collections.abc import Callable
from typing import Any

import msgspec

from protocol.strict_json import DEPTH_MAX, is_too_deep


class JsonError(ValueError):
    """Its text completes "the input ...", and quotes none of it."""


def parse_json(data: bytes | str) -> Any:
    """Raises `JsonError`, also for NaN, lone surrogates and nesting past the limit."""
    too_deep = JsonError(f"is nested more than {DEPTH_MAX} levels deep")
    try:
        value = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8) if isinstance(data, bytes) else data)
    except ValueError:
        raise JsonError("cannot be parsed" if data.strip() else "is empty") from None
    except RecursionError:
        raise too_deep from None
    if is_too_deep(data if isinstance(data, bytes) else data.encode()):
        raise too_deep
    return value


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value with `change` applied to each key and each scalar."""
    if isinstance(value, dict):
        return {change(key): map_scalars(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_scalars(item, change) for item in value]
    return change(value)
