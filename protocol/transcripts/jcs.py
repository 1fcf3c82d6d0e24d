"""RFC 8785 JSON, except that integers are written in full however long they are.

`protocol.canonical` spells numbers as Python does. This spelling is JavaScript's, so a fact keeps its
signature after passing through a client that cannot tell `5.0` from `5`. msgspec's sorted output departs
from it only in some floats, and in the order of some keys.
"""

import re
from decimal import Decimal
from typing import Any

import msgspec

from protocol.plain import is_plain

_DEPTH_MAX = 1000
_ODD_FLOAT = re.compile(rb"\.0[],}]|e-?[0-9]+[],}]")
# In UTF-16, and only there, the characters of the first range sort before those of the second.
_ASTRAL, _LATE_BASIC = re.compile(rb"[\xf0-\xf4]"), re.compile(rb"[\xee\xef]")


def _number(text: str) -> msgspec.Raw:
    if "e" not in text:
        return msgspec.Raw("0" if text == "-0.0" else text.removesuffix(".0"))
    return msgspec.Raw(format(Decimal(text), "f" if 1e-6 <= abs(float(text)) < 1e21 else "e"))


_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode_respelling_floats = msgspec.json.Decoder(float_hook=_number).decode


def jcs(values: list[Any]) -> bytes:
    """Raises `ValueError` for NaN, infinity or a lone surrogate."""
    spelled = _encode_sorted(values)
    if b"null" in spelled and not is_plain(values, _DEPTH_MAX):  # msgspec spells NaN that way.
        raise ValueError("only JSON data can be signed")
    if not spelled.isascii() and _ASTRAL.search(spelled) and _LATE_BASIC.search(spelled):
        return _encode(_in_utf16_order(_decode_respelling_floats(spelled)))
    return _encode(_decode_respelling_floats(spelled)) if _ODD_FLOAT.search(spelled) else spelled


def _in_utf16_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _in_utf16_order(value[key]) for key in sorted(value, key=lambda k: k.encode("utf-16-be"))
        }
    return list(map(_in_utf16_order, value)) if isinstance(value, list) else value
