"""What agents do in a run, with names, ids and amounts left out, so that runs can be compared."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import lru_cache
from typing import Any
from zlib import crc32

from protocol.records import Json
from town.agents.api import Message
from town.lab.agent_actor import Turn
from town.lab.engine import Engine, Turns
from town.lab.layers.interfaces import Envelope
from town.lab.values import encode_sorted

_BEHAVIOURS_MAX = 2000
_WORD_CHARACTERS_MAX = 16
_FIELDS_MAX = 16
_VALUES_MAX = 6
_NUMBERED = re.compile(r"[^\W_]*\d[^\W_]*")
_OUTAGES = ("agent_killed", "agent_paused")


class Behaviours:
    """A probe that only watches."""

    def __init__(self) -> None:
        self.agent = ""
        """Whose turn it is."""
        self.has_noted = False
        """Whether the turn has put something on record, beyond its messages and its memory."""
        self.has_changed = False
        """Whether it has done that, or written to its memory."""
        self._reached: dict[Hashable, float] = {}
        self._steps: dict[Hashable, None] = {}
        self._last_site: dict[str, Hashable] = {}
        self._values = defaultdict[Hashable, set[bytes]](set)
        self._counts = Counter[Hashable]()
        self._numbers = defaultdict[str, dict[str, float]](dict)

    @property
    def reached(self) -> dict[int, float]:
        """A number for each behaviour that any process would give it, and when it first showed."""
        return {_number(behaviour): at for behaviour, at in self._reached.items()}

    @property
    def site(self) -> Hashable:
        """The role, the cause of its turn, and each kind of thing that it has done in it so far."""
        return tuple(self._steps)

    def attach(self, engine: Engine) -> None:
        self._world = world = engine.world
        self._roles = {name: entry.role for entry in world.scenario.agents for name in entry.names}
        world.listen(self._on_event)
        engine.post.on_send = self.on_send

    def watch(self, turns: Turns) -> Turns:
        for ref, turn in turns:
            self.agent = agent = ref.name
            self._steps = {(self._roles[agent], _cause(turn)): None}
            self.has_noted = self.has_changed = False
            news = self._news(turn.body) if type(turn) is Message else ()
            if type(turn) is Message:
                self._count_values(_cause(turn), turn.body)
            yield ref, turn
            site = self.site
            self._counts[site] += 1
            self._reach((site, self._counts[site].bit_length()), (site, news))
            if site != (before := self._last_site.get(agent)):
                self._reach((before, site))
                self._last_site[agent] = site
            self.on_turn_over()

    def kind_of(self, envelope: Envelope) -> str:
        return _without_numbers(envelope.kind)

    def on_send(self, envelope: Envelope) -> None:
        self._steps[self.kind_of(envelope), self._outline(envelope.body)] = None
        self._numbers[self.agent].update(
            item for item in envelope.body.items() if type(item[1]) in (int, float)
        )

    def on_turn_over(self) -> None:
        pass

    def _on_event(self, observer: str, kind: str, subject: str, detail: Json) -> None:
        if kind == "agent_noted":
            self._steps[kind, self._outline(detail)] = None
            self._count_values(kind, detail)
            self.has_noted = self.has_changed = True
        elif kind == "memory_written":
            self._steps[kind, _without_numbers(str(detail.get("key")).partition("/")[0])] = None
            self.has_changed = True
        elif kind in _OUTAGES:
            self._last_site[subject] = kind
        elif observer not in ("town", "transport") or kind == "agent_crashed":
            self._steps[kind] = None
            self.has_noted = self.has_changed = True

    def _reach(self, *behaviours: Hashable) -> None:
        if len(self._reached) < _BEHAVIOURS_MAX:
            for behaviour in behaviours:
                self._reached.setdefault(behaviour, self._world.now)

    def _count_values(self, kind: str, body: Json) -> None:
        """A field that takes a second or third value in one run often shows that agents disagree."""
        for key, value in body.items() if len(body) <= _FIELDS_MAX else ():
            if len(values := self._values[kind, _without_numbers(key)]) < _VALUES_MAX:
                values.add(encode_sorted(value))
                self._reach((kind, _without_numbers(key), len(values)))

    def _outline(self, body: Json) -> Hashable:
        if len(body) > _FIELDS_MAX:
            return None
        return tuple([(_without_numbers(key), self._shape(value)) for key, value in body.items()])

    def _shape(self, value: Any) -> Hashable:
        """A flag or a keyword as it is. Of anything else, only whether it is empty."""
        if type(value) is str and len(value) <= _WORD_CHARACTERS_MAX and value.isalpha():
            return True if value in self._roles else value
        return type(value) in (int, float) or bool(value)

    def _news(self, body: Json) -> Hashable:
        """For each number in a message, whether it is behind or ahead of the last that this agent sent."""
        own = self._numbers[self.agent]
        return tuple(
            [
                (value > own[key]) - (value < own[key])
                for key, value in body.items()
                if key in own and type(value) in (int, float)
            ][:_FIELDS_MAX]
        )


def _cause(turn: Turn) -> str:
    if isinstance(turn, Message):
        return _without_numbers(turn.kind)
    return "start" if turn is None else f"timer {_without_numbers(turn[0])}"


@lru_cache(maxsize=4096)
def _without_numbers(name: str) -> str:
    return _NUMBERED.sub("#", name)


@lru_cache(maxsize=1 << 16)
def _number(behaviour: Hashable) -> int:
    return crc32(ascii(behaviour).encode())
