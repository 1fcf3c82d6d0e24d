"""Telling whether a large value is JSON data. It goes a level at a time, so C does most of the work."""

import math
from collections import defaultdict
from itertools import chain
from typing import Any

_SCALARS = frozenset({str, int, float, bool, type(None)})


def is_plain(value: Any, depth_max: int, bytes_max: float = math.inf, integer_bits: float = math.inf) -> bool:
    """Whether it holds only JSON's own types, with string keys and finite numbers, within these limits.

    Bytes are counted from below, and a shared part counts each time. So a value that passes can be encoded
    in time that is proportional to `bytes_max`.
    """
    level, least_bytes = [value], 0
    for _ in range(depth_max + 1):
        found = _by_type(level)
        lists, dicts = found.pop(list, []), found.pop(dict, [])
        if not (found.keys() <= _SCALARS and all(map(math.isfinite, found.get(float, ())))):
            return False
        bits = list(map(int.bit_length, found.get(int, ())))
        least_bytes += sum(map(len, found.get(str, ()))) + sum(bits) // 4
        least_bytes += 2 * sum(map(len, lists)) + 5 * sum(map(len, dicts))
        if least_bytes > bytes_max or max(bits, default=0) > integer_bits:
            return False
        if not (lists or dicts):
            return True
        keys = list(chain.from_iterable(dicts))
        if not set(map(type, keys)) <= {str}:
            return False
        least_bytes += sum(map(len, keys))
        level = [*chain.from_iterable(lists), *chain.from_iterable(map(dict.values, dicts))]
    return False


def _by_type(values: list[Any]) -> dict[type, list[Any]]:
    found = defaultdict(list)
    for value in values:
        found[type(value)].append(value)
    return found
