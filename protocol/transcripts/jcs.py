"""RFC 8785 JSON, except that integers are written in full however long they are.

`protocol.canonical` spells numbers as Python does. This spelling is JavaScript's, so a fact keeps its
signature after passing through a client that cannot tell `5.0` from `5`.
"""

import math
import re
from decimal import Decimal
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
# msgspec departs from the RFC only in whole floats, exponents, NaN (as null) and the order of astral keys.
_MAY_DIFFER = re.compile(rb"\.0[],}]|e-?[0-9]+[],}]|null|[\xf0-\xf4]")


def jcs(values: list[Any]) -> bytes:
    """Raises `ValueError` for NaN, infinity or a lone surrogate."""
    spelled = _encode_sorted(values)
    return _encode(_respelled(values)) if _MAY_DIFFER.search(spelled) else spelled


def _respelled(value: Any) -> Any:
    if isinstance(value, float):
        return msgspec.Raw(_number(value))
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return {key: _respelled(value[key]) for key in keys}
    return [_respelled(item) for item in value] if isinstance(value, list | tuple) else value


def _number(number: float) -> str:
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a JSON number")
    if number == 0:
        return "0"
    digits = Decimal(repr(number).removesuffix(".0"))
    return format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")
