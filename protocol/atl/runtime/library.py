"""Every function and method that a program can reach. Nothing else of Python's is in scope."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from protocol.atl.errors import AtlError, did_you_mean
from protocol.atl.limits import Limits
from protocol.atl.runtime.guards import Guards
from protocol.atl.runtime.tags import ExactConf, Fetched
from protocol.atl.runtime.values import Function, Set, preview, type_name

Native = Callable[..., Any]

TAKES_FUNCTION_FIRST = frozenset({"map", "filter"})
TAKES_KEY = frozenset({"sorted", "min", "max"})

_REFLECTIVE_NAMES = ("format", "format_map", "mro")
_REFLECTIVE_PREFIXES = ("gi_", "cr_", "ag_", "f_", "tb_", "co_")
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "sort", "reverse"}
_MUTATOR_HINT = "Values never change. Use 'A xs += [item]', 'd | {key: value}' or sorted(xs)."

_STRING_METHODS: tuple[Native, ...] = (
    *(str.strip, str.lstrip, str.rstrip, str.removeprefix, str.removesuffix, str.partition, str.rpartition),
    *(str.startswith, str.endswith, str.find, str.rfind, str.index, str.rindex, str.count),
    *(str.isalnum, str.isalpha, str.isascii, str.isdecimal, str.isdigit, str.isnumeric),
    *(str.islower, str.isupper, str.isspace, str.istitle),
    *(str.upper, str.lower, str.title, str.capitalize, str.casefold, str.swapcase),
    *(str.split, str.rsplit, str.splitlines),
)
_PADDING_METHODS: tuple[Native, ...] = (str.center, str.ljust, str.rjust, str.zfill)
_SET_TESTS: tuple[Native, ...] = (frozenset.issubset, frozenset.issuperset, frozenset.isdisjoint)
_SET_BUILDERS: tuple[Native, ...] = (
    *(frozenset.union, frozenset.intersection, frozenset.difference, frozenset.symmetric_difference),
)


class Builtin(Function):
    """A library function, or a method with its receiver. Callers check the size of what it returns."""

    __slots__ = ("native",)

    def __init__(self, name: str, native: Native) -> None:
        self.name = name
        self.native = native


class Library:
    def __init__(self, limits: Limits) -> None:
        self.guards = Guards(limits)
        self.functions = {name: Builtin(name, native) for name, native in _functions(self.guards).items()}
        self.methods: dict[str, dict[type, Native]] = {}
        """By name, then by the receiver's exact type."""
        for types, methods in _methods(self.guards).items():
            for name, native in methods.items():
                self.methods.setdefault(name, {}).update(dict.fromkeys(types, native))

    def attribute(self, value: Any, name: str) -> Any:
        """`value.name` for a name that is not a tag: a dict's key, else a listed method."""
        if isinstance(value, dict):
            if name in value:
                return value[name]
        elif name in _REFLECTIVE_NAMES or name.startswith(_REFLECTIVE_PREFIXES):
            hint = "Build text with +, str() or %." if name.startswith("format") else None
            raise AtlError("security", f"the attribute {name!r} is not allowed", hint)
        native = self.methods.get(name, {}).get(type(value))
        if native is None:
            raise self._no_attribute(value, name)
        return Builtin(f"{type_name(value)}.{name}", partial(native, value))

    def _no_attribute(self, value: Any, name: str) -> AtlError:
        known = [method for method, types in self.methods.items() if type(value) in types]
        if isinstance(value, dict):
            known += [key for key, _ in zip(value, range(100), strict=False) if isinstance(key, str)]
        hint = _MUTATOR_HINT if name in _MUTATORS else did_you_mean(name, known)
        return AtlError("runtime", f"this {type_name(value)} has no field or method {name!r}", hint)


library_for = lru_cache(maxsize=16)(Library)


def _functions(guards: Guards) -> dict[str, Native]:
    collect = guards.collect

    def total(items: Any, /, start: Any = 0) -> Any:
        if not isinstance(start, list | tuple):
            return sum(items, start)
        joined = list(start)
        for item in items:
            joined += start[:0] + item
            guards.check_items(len(joined))
        return type(start)(joined)

    def make_dict(pairs: Any = (), /, **fields: Any) -> Any:
        # Python would turn each pair into a list before seeing that it is too long.
        source = pairs if isinstance(pairs, dict) else ((key, value) for key, value in collect(pairs))
        return dict(source, **fields)

    unchanged: tuple[Native, ...] = (
        *(len, abs, min, max, int, float, bool, any, all, range, math.sqrt, math.floor, math.ceil),
        *(str.upper, str.lower, str.strip, str.split, str.startswith, str.endswith, operator.contains),
    )
    return {
        **{native.__name__: native for native in unchanged},
        "round": guards.round,
        "pow": guards.power,
        "str": guards.text,
        "join": guards.join,
        "replace": guards.replace,
        "sum": total,
        "list": collect,
        "dict": make_dict,
        "set": lambda items=(), /: Set(collect(items)),
        "tuple": lambda items=(), /: tuple(collect(items)),
        "sorted": lambda items, /, *, key=None, reverse=False: sorted(
            collect(items), key=key, reverse=reverse
        ),
        "reversed": lambda items, /: collect(items)[::-1],
        "enumerate": lambda iterable, start=0: list(enumerate(collect(iterable), start)),
        "zip": lambda *columns, strict=False: collect(zip(*columns, strict=strict)),
        "map": lambda function, /, *columns: collect(map(function, *columns)),
        "filter": lambda function, items, /: collect(filter(function, items)),
    }


def _methods(guards: Guards) -> dict[tuple[type, ...], dict[str, Native]]:
    def padding(native: Native) -> Native:
        def pad(text: str, width: int, /, *fill: str) -> Any:
            guards.check_chars(operator.index(width))
            return native(text, width, *fill)

        return pad

    def with_collected(native: Native, finish: Native) -> Native:
        return lambda receiver, *others: guards.fits(finish(native(receiver, *map(guards.collect, others))))

    return {
        (str, ExactConf): {
            **{native.__name__: native for native in _STRING_METHODS},
            **{native.__name__: padding(native) for native in _PADDING_METHODS},
            "join": guards.join,
            "replace": guards.replace,
        },
        (list, tuple): {"count": operator.countOf, "index": _index},
        (list,): {"copy": list.copy},
        (dict, Fetched): {
            "get": dict.get,
            "copy": dict.copy,
            "keys": lambda mapping: list(mapping),
            "values": lambda mapping: list(mapping.values()),
            "items": lambda mapping: list(mapping.items()),
        },
        (Set,): {
            **{native.__name__: with_collected(native, bool) for native in _SET_TESTS},
            **{native.__name__: with_collected(native, Set) for native in _SET_BUILDERS},
            "copy": lambda members: members,
        },
    }


def _index(items: Any, item: Any, /, *bounds: int) -> int:
    # A list's own message would spell out `item`, however large.
    try:
        return tuple(items).index(item, *bounds)
    except ValueError:
        raise ValueError(f"{preview(item)} is not in the {type_name(items)}") from None
