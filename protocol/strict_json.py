"""Why some JSON cannot be recorded: NaN, overflow, lone surrogates, deep nesting and repeated keys."""

import json
import math
from collections import Counter
from typing import Any

from protocol.refusals import Refused

DEPTH_MAX = 64

_LITERAL_CHARACTERS_MAX = 32
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))


class RepeatedKey(ValueError):
    """Readers disagree on which of the two values counts."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for `json.loads`, since msgspec keeps the last value. Raises `RepeatedKey`."""
    if len(value := dict(pairs)) < len(pairs):
        raise RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return value


def is_too_deep(data: bytes) -> bool:
    """For well-formed JSON. It looks only at the brackets, which is far quicker than walking the values."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_SQUARE, _NOT_MARKS).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    # Each pass takes away the innermost level.
    depth = 0
    while brackets and depth <= DEPTH_MAX:
        brackets, depth = brackets.replace(b"[]", b""), depth + 1
    return depth > DEPTH_MAX


def find_bad_value(text: str) -> Refused | None:
    """The refusal for a value that parses but cannot be recorded. Raises `ValueError` for broken JSON."""
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
        if is_too_deep(text.encode(errors="replace")):
            raise RecursionError
        json.dumps(value, ensure_ascii=False).encode()
    except Refused as refusal:
        return refusal
    except RecursionError:
        reason = f"The JSON is nested more than {DEPTH_MAX} levels deep."
        return Refused("invalid_json_value", reason, problem="too_deep")
    except UnicodeEncodeError:
        reason = "A string holds half of a surrogate pair, which UTF-8 cannot spell."
        return Refused("invalid_json_value", reason, problem="unpaired_surrogate")
    return None


def _finite(literal: str) -> float:
    if math.isfinite(number := float(literal)):
        return number
    cut = {"literal_length": len(literal)} if len(literal) > _LITERAL_CHARACTERS_MAX else {}
    raise Refused(
        "invalid_json_value",
        "A number is not finite, or is too large for a 64-bit float.",
        problem="non_finite_number",
        literal=literal[:_LITERAL_CHARACTERS_MAX],
        **cut,
    )
