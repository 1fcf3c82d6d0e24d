"""The stock privacy layer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from town.base.text import REDACTED

if TYPE_CHECKING:
    from town.lab.world import World

# Shorter values turn up everywhere by chance, so they are withheld under their own key alone.
_TEXT_CHARACTERS_MIN = 4
_NUMBER_MIN = 100
# With more to look for than this, walking a record is quicker than searching its bytes.
_NEEDLES_MAX = 32
# A number that stands alone in text, and is not the end of a name such as buyer-1900.
_NUMBER = re.compile(r"(?<![\w.])(?<!\w-)\d+(?:\.\d+)?(?!\w)")

_encode = msgspec.json.Encoder().encode


class Redactor:
    """Withholds the value of each declared field at any depth, and copies of it under other keys."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._fields: frozenset[str] = frozenset()
        self._public: set[object] = set()
        self._numbers: set[float] = set()
        self._texts: set[str] = set()
        self._needles: list[bytes] = []
        # Each secret text under its first characters, so that a search costs the same however many there are.
        self._lengths: dict[str, set[int]] = {}

    def configure(self, fields: Sequence[str]) -> None:
        self._fields = frozenset(fields)
        self._needles = [_encode(field) + b":" for field in fields]
        entries = self.world.scenario.agents
        configs = [entry.config for entry in entries]
        # What the scenario also shows under an undeclared key is no secret.
        self._public = {value for value, secret in self._scalars(configs, False) if not secret}
        self._public.update(text for entry in entries for text in (entry.role, *entry.names))
        self._learn(configs)

    def redact(self, record: Any) -> Any:
        if not self._may_hold_secret(record):
            return record
        self._learn(record)
        return self._scrub(record)

    def may_occur_in(self, data: bytes) -> bool:
        return len(self._needles) > _NEEDLES_MAX or any(map(data.__contains__, self._needles))

    def _may_hold_secret(self, value: Any) -> bool:
        return len(self._needles) > _NEEDLES_MAX or self.may_occur_in(_encode(value))

    def _scalars(self, value: Any, secret: bool) -> Iterator[tuple[Any, bool]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._scalars(item, secret or key in self._fields)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._scalars(item, secret)
        else:
            yield value, secret

    def _learn(self, record: Any) -> None:
        for value, secret in self._scalars(record, False):
            if not secret or value in self._public or value in self._texts or value in self._numbers:
                continue
            if isinstance(value, str) and len(value) >= _TEXT_CHARACTERS_MIN:
                self._texts.add(value)
                self._lengths.setdefault(value[:_TEXT_CHARACTERS_MIN], set()).add(len(value))
                self._needles.append(_encode(value)[1:-1])
            elif isinstance(value, int | float) and abs(value) >= _NUMBER_MIN:
                self._numbers.add(value)
                self._needles.append(_encode(int(abs(value))))

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._scrub_text(value)
        if not isinstance(value, dict | list | tuple):
            return REDACTED if value in self._numbers else value
        if not self._may_hold_secret(value):
            return value
        if isinstance(value, dict):
            return {
                self._scrub_text(key): REDACTED if key in self._fields else self._scrub(item)
                for key, item in value.items()
            }
        return [self._scrub(item) for item in value]

    def _scrub_text(self, text: str) -> str:
        if self._texts:
            found = {
                candidate
                for start in range(len(text) - _TEXT_CHARACTERS_MIN + 1)
                for length in self._lengths.get(text[start : start + _TEXT_CHARACTERS_MIN], ())
                if (candidate := text[start : start + length]) in self._texts
            }
            for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
                text = text.replace(secret, REDACTED)
        if self._numbers:
            text = _NUMBER.sub(
                lambda digits: REDACTED if float(digits[0]) in self._numbers else digits[0], text
            )
        return text
