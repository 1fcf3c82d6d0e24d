"""Operations that could build something huge in one C call, each checked before it runs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from protocol.atl.errors import AtlError, LoopCapReached, over_limit
from protocol.atl.limits import Limits
from protocol.atl.runtime.values import Set, members, preview, type_name

_CONTAINERS = (list, tuple, dict, Set)
_SEQUENCES = (str, list, tuple)
_CONVERSION = re.compile(r"%(?:\(([^()]*+)\))?[-+ #0]*+(\*|[0-9]*+)(?:\.(\*|[0-9]*+))?[hlL]?(.?)", re.DOTALL)


class Guards:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def fits(self, value: Any) -> Any:
        """`value`, unless it is too large. Enough for results at most a few times their operands' size."""
        if isinstance(value, str):
            self.check_chars(len(value))
        elif isinstance(value, int):
            self._check_bits(value.bit_length())
        elif isinstance(value, _CONTAINERS):
            self.check_items(len(value))
        return value

    def check_chars(self, count: int) -> None:
        if count > self.limits.string_chars:
            raise over_limit("a string", self.limits.string_chars, "characters")

    def check_items(self, count: int) -> None:
        if count > self.limits.container_items:
            raise over_limit("a collection", self.limits.container_items, "items")

    def _check_bits(self, count: int) -> None:
        if count > self.limits.integer_bits:
            raise over_limit("an integer", self.limits.integer_bits, "bits")

    def multiply(self, left: Any, right: Any) -> Any:
        """`left * right`, where either may be a sequence. A product of numbers is the caller's to check."""
        sequence, times = (left, right) if isinstance(left, _SEQUENCES) else (right, left)
        if isinstance(sequence, _SEQUENCES) and isinstance(times, int):
            (self.check_chars if isinstance(sequence, str) else self.check_items)(len(sequence) * times)
        return left * right

    def power(self, base: Any, exp: Any, mod: Any = None) -> Any:
        if mod is None and isinstance(base, int) and isinstance(exp, int) and exp > 0:
            self._check_bits((base.bit_length() - 1) * exp)
        result = pow(base, exp, mod)
        if isinstance(result, complex):
            raise ValueError("a negative number has no real fractional power")
        return self.fits(result)

    def shift_left(self, number: Any, places: Any) -> Any:
        if isinstance(number, int) and isinstance(places, int) and number and places > 0:
            self._check_bits(number.bit_length() + places)
        return number << places

    def round(self, number: Any, ndigits: Any = None) -> Any:
        if isinstance(number, int) and isinstance(ndigits, int):
            self._check_bits(-3 * ndigits)  # Python computes 10 ** -ndigits.
        return self.fits(round(number, ndigits))

    def percent(self, template: str, values: Any) -> str:
        """`template % values`."""
        positional = iter(values if isinstance(values, tuple) else (values,))
        sizes: dict[int, int] = {}
        total = 0
        for match in _CONVERSION.finditer(template):
            key, width, precision, conversion = match.groups()
            if conversion == "(":
                raise ValueError("a format key cannot hold brackets")
            total += _format_number(width, positional) + _format_number(precision, positional)
            if conversion != "%":
                named = key is not None and isinstance(values, dict)
                total += _least_chars(values.get(key) if named else next(positional, None), sizes)
            self.check_chars(total)
        text: str = template % values
        self.check_chars(len(text))
        return text

    def text(self, value: Any = "", /) -> str:
        """`str(value)`."""
        if not isinstance(value, _CONTAINERS):
            return str(value)
        self.check_chars(_least_chars(value, {}))
        text = str(value)
        self.check_chars(len(text))
        return text

    def join(self, separator: Any, items: Any, /) -> str:
        if not isinstance(separator, str):
            separator, items = items, separator
        if not isinstance(separator, str):
            raise TypeError("join() takes a separator string and the items to join")
        parts = self.collect(items)
        if set(map(type, parts)) != {str}:
            self.check_chars(sum(map(_least_chars, parts, [{}] * len(parts))))
            parts = list(map(str, parts))
        self.check_chars(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
        return separator.join(parts)

    def replace(self, text: str, old: str, new: str, count: int = -1, /) -> str:
        if len(new) > len(old):
            found = str.count(text, old)
            self.check_chars(len(text) + (found if count < 0 else min(found, count)) * (len(new) - len(old)))
        return str.replace(text, old, new, count)

    def collect(self, items: Iterable[Any] = (), /) -> list[Any]:
        """`list(items)`."""
        if type(items) is list:
            return items.copy()
        limit = self.limits.container_items
        if isinstance(items, range | str) and items[limit:]:
            self.check_items(limit + 1)
        collected = list(islice(items, limit + 1))
        self.check_items(len(collected))
        return collected

    def capped(self, items: Any) -> Any:
        """`items` for a `for` statement, failing at the first iteration past the cap."""
        cap = self.limits.loop_iterations
        try:
            if len(items) <= cap:
                return items
        except OverflowError:  # A range can be that long.
            pass
        except TypeError:
            raise AtlError("runtime", f"cannot loop over the {type_name(items)} {preview(items)}") from None
        return chain(islice(items, cap), _cap_reached(cap))


def _cap_reached(cap: int) -> Iterator[Any]:
    yield from ()
    raise LoopCapReached(cap)


def _format_number(digits: str | None, positional: Iterator[Any]) -> int:
    if digits == "*":
        given = next(positional, 0)
        return abs(given) if isinstance(given, int) else 0
    return int((digits or "").lstrip("0")[:20] or 0)


def _least_chars(value: Any, sizes: dict[int, int]) -> int:
    """A lower bound on `len(str(value))`. `sizes` keeps shared parts from being walked twice."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, int):
        return value.bit_length() // 4
    if isinstance(value, range):
        return _least_chars(value.start, sizes) + _least_chars(value.stop, sizes)
    if not isinstance(value, _CONTAINERS):
        return 1
    if id(value) not in sizes:
        sizes[id(value)] = sum([_least_chars(member, sizes) + 2 for member in members(value)])
    return sizes[id(value)]
