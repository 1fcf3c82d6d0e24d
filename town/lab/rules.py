"""Message faults at work: which messages a rule matches, and its own stream of chance."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from protocol.records import Json
from town.lab.faults import Byzantine, Corrupt, MessageFault

if TYPE_CHECKING:
    from town.lab.world import World

F = TypeVar("F", bound=MessageFault)


class FaultRule(Generic[F]):
    def __init__(self, world: World, index: int, fault: F, twins_before: int = 0) -> None:
        self.fault = fault
        self.index = index
        self.matched = 0
        self._world = world
        self._start, self._end = fault.window
        sender = fault.agent if isinstance(fault, Byzantine) else fault.sender
        self._senders = frozenset(world.roster.members(sender)) if sender else None
        self._recipients = frozenset(world.roster.members(fault.to)) if fault.to else None
        # Named by content, not position, so that removing one fault does not move the others.
        self._stream = f"{msgspec.json.encode(fault).decode()}/{twins_before}"
        self._draws: Counter[tuple[str, str]] = Counter()

    def matches(self, sender: str, to: str, kind: str) -> bool:
        return (
            self.fault.kind in ("", kind)
            and self._start <= self._world.now < self._end
            and (self._senders is None or sender in self._senders)
            and (self._recipients is None or to in self._recipients)
        )

    def counts(self, sender: str, to: str, kind: str) -> bool:
        """Whether the message matches. If so, it is counted."""
        self.matched += (matches := self.matches(sender, to, kind))
        return matches

    def draw(self, sender: str, to: str) -> float:
        """The link's next number from 0 to 1. Traffic on other links does not move it."""
        self._draws[sender, to] += 1
        return self._world.chance(self._stream, sender, to, self._draws[sender, to])


def altered(body: Json, fault: Corrupt | Byzantine) -> Json:
    """The body with one field changed: the fault's, or else the first that is not an id."""
    key = fault.field or next((key for key in body if not key.endswith("_id")), "altered")
    value, before = fault.value, body.get(key)
    if value is msgspec.UNSET:
        if isinstance(before, bool):
            value = not before
        elif isinstance(before, int | float):
            value = before + 1
        else:
            value = f"{before}-altered" if isinstance(before, str) else "altered"
    return body | {key: value}
