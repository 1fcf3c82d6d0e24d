"""Finding the recorded request that a new one repeats, though its ids and times are new."""

import random
import re
import string
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from town.base.json_values import map_scalars

_TIME = (
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?|[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} [\d:]{8}"
)
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_ID = r"(?=[A-Za-z]*\d)[A-Za-z0-9]{8,}|[a-f]{8,}|[A-Za-z]{22,}"
_VARYING = re.compile(rf"(?<![A-Za-z0-9])(?:{_TIME}|({_UUID}|{_ID}))(?![A-Za-z0-9])")
_ALPHABETS = (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase)
_RENEWED_CHARACTERS = 7


def ids_in(text: str) -> list[str]:
    return [it for it in _VARYING.findall(text) if it]


class Catalogue:
    """Numbers requests in the order in which they are added. A search does not slow down as it grows."""

    def __init__(self) -> None:
        self.ids: list[list[str]] = []
        """Those in each request."""
        self._numbers: defaultdict[Hashable, list[int]] = defaultdict(list)

    def add(self, place: Hashable, text: str) -> None:
        for key in (*_keys(place, text), place):
            self._numbers[key].append(len(self.ids))
        self.ids.append(ids_in(text))

    def like(self, place: Hashable, text: str) -> list[int]:
        """Those that differ only in ids and times: the same ids if any have, or else the rarest of them."""
        return min(filter(None, map(self._numbers.get, _keys(place, text))), key=len, default=[])

    def at(self, place: Hashable) -> list[int]:
        return self._numbers.get(place, [])


def _keys(place: Hashable, text: str) -> Iterable[Hashable]:
    shape, ids = _VARYING.sub(lambda it: "\0" if it[1] else "\1", text), ids_in(text)
    return [
        (place, text),
        (place, shape, tuple(ids)),
        *((place, shape, *it) for it in enumerate(ids)),
        (place, shape, None),
    ]


class Aliases:
    """What one conversation has in place of the recording's nonce and ids."""

    def __init__(self, nonce: str) -> None:
        self.nonce = nonce
        self._live: dict[str, str] = {}
        self._recorded: dict[str, str] = {}

    def pair(self, recorded: str, live: str) -> None:
        self._live[recorded], self._recorded[live] = live, recorded

    def renew(self, recorded: str) -> None:
        """Give it a new id of the same form."""
        chance = random.Random(self.nonce + recorded)
        kinds = (next(it for it in _ALPHABETS if old in it) for old in recorded[-_RENEWED_CHARACTERS:])
        self.pair(recorded, recorded[:-_RENEWED_CHARACTERS] + "".join(map(chance.choice, kinds)))

    def as_recorded(self, text: str) -> str:
        return _swapped(text, self._recorded)

    def as_live(self, value: Any) -> Any:
        def change(item: Any) -> Any:
            if type(item) is int and (live := self._live.get(str(item), "")).isdecimal():
                return int(live)
            return _swapped(item, self._live).replace("$nonce", self.nonce) if isinstance(item, str) else item

        return map_scalars(value, change)


def _swapped(text: str, names: dict[str, str]) -> str:
    return _VARYING.sub(lambda it: names.get(it[0], it[0]), text) if names else text
