"""Confidence and provenance.

A value travels untouched, with a tag beside it. A tag is a number: the confidence, or infinity for
exact, so that combining tags is `min`. The tag of a value that was fetched, stipulated or asserted is
an `Origin`, which is still that number but also knows `kind` and `source`. Unary `+` gives the plain
number back, which is how computing on a value forgets where it came from.
"""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import Any, Literal, TypeAlias, cast

from protocol.atl.errors import AmbiguousField
from protocol.atl.runtime.values import preview, rename

Tag: TypeAlias = float
Conf: TypeAlias = int | Literal["x"]

EXACT: Tag = math.inf
TAG_NAMES = frozenset({"conf", "source", "kind"})

_CONF_WHEN_ABSENT = 5
_CONF_WHEN_UNUSABLE = 0


class Origin:
    kind: str
    source: str | None
    shown: str
    """An exhibit's description for the trace, once there has been one."""


class _LevelOrigin(int, Origin):
    pass


class _ExactOrigin(float, Origin):
    pass


class Fetched(dict[str, Any]):
    """A fetched JSON object, which keeps its own tag wherever it is stored."""

    __slots__ = ("conf", "tag")
    conf: object
    """What `.conf` gives while the object has its own tag, or `None` if its key says otherwise."""
    tag: Tag


class ExactConf(str):
    """What `.conf` gives for an exact value: equal to `"x"`, and above every number."""

    __slots__ = ()

    def __lt__(self, other: object) -> bool:
        return _level(other) > EXACT

    def __le__(self, other: object) -> bool:
        return _level(other) >= EXACT

    def __gt__(self, other: object) -> bool:
        return _level(other) < EXACT

    def __ge__(self, other: object) -> bool:
        return _level(other) <= EXACT


rename(Fetched, "dict")
rename(ExactConf, "str")
EXACT_CONF = ExactConf("x")


def _level(conf: object) -> float:
    return EXACT if conf == "x" else cast(float, conf)


def from_conf(conf: int | str) -> Tag:
    return EXACT if isinstance(conf, str) else conf


def to_conf(tag: Tag) -> Conf:
    return "x" if tag == EXACT else int(tag)


def with_origin(tag: Tag, kind: str, source: str | None) -> Tag:
    origin = _ExactOrigin(tag) if tag == EXACT else _LevelOrigin(tag)
    origin.kind, origin.source = kind, source
    return origin


_shared_origin = lru_cache(maxsize=256)(with_origin)


def recorded_as(kind: str, value: object, tag: Tag, level: Tag) -> Tag:
    """The tag that an `S` or `A` gives `value`, which came with `tag`."""
    own = value.tag if type(value) is Fetched and not isinstance(tag, Origin) else tag
    return _shared_origin(+level, kind, own.source if isinstance(own, Origin) else None)


def tag_exhibit(uri: str, raw: Any) -> tuple[Any, Tag]:
    """A fetched JSON value as a program sees it."""
    if type(raw) is not dict:
        return raw, with_origin(_CONF_WHEN_ABSENT, "exhibit", uri)
    stated = raw.get("conf", _CONF_WHEN_ABSENT)
    if type(stated) is float and stated.is_integer():  # JSON does not tell 7.0 from 7, nor does a signature.
        stated = int(stated)
    level = stated if type(stated) is int else EXACT if stated == "x" else _CONF_WHEN_UNUSABLE
    # A program's field names are interned, so looking one up then takes no comparison of text.
    value = Fetched(zip(map(sys.intern, raw), raw.values(), strict=True))
    value.tag = with_origin(level, "exhibit", uri)
    value.conf = EXACT_CONF if level == EXACT else level if type(stated) is int else None
    return value, value.tag


def read_tag(value: object, tag: Tag, name: str) -> object:
    """`value.conf()`, `value.source()` or `value.kind()`."""
    if type(value) is Fetched and not isinstance(tag, Origin):
        tag = value.tag
    if name == "conf":
        return EXACT_CONF if tag == EXACT else +tag
    if name == "source":
        return tag.source if isinstance(tag, Origin) else None
    return tag.kind if isinstance(tag, Origin) else "derived"


def unless_key_differs(value: object, name: str, tagged: object) -> object:
    """`tagged`, which is what `value.name` means as a tag, unless it could as well mean a key."""
    if isinstance(value, dict) and name in value and value[name] != tagged:
        message = f"'.{name}' could be the key ({preview(value[name])}) or the tag ({preview(tagged)})"
        raise AmbiguousField("runtime", message, f'Write ["{name}"] for the key, or .{name}() for the tag.')
    return tagged
