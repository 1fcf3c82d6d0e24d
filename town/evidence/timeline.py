"""Reading a run's events back in order, by kind, agent and time."""

import fnmatch
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from protocol.records import Event
from town.base.text import printable, unknown

_spell_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass
class Selection:
    """An event must match one of the kinds, one of the agents, and the times. Kinds may hold `*`."""

    kinds: Sequence[str] = ()
    agents: Sequence[str] = ()
    since_s: float = 0.0
    until_s: float = math.inf
    _kinds_seen: set[str] = field(default_factory=set)

    def pick(self, events: Iterable[Event]) -> Iterator[tuple[float, Event]]:
        """Each matching event, with its time in seconds from the run's first event."""
        start = None
        wanted = cache(self._wants_kind)
        for event in events:
            if start is None:
                start = event.at
            offset_s = round(event.at - start, 6)
            if (
                wanted(event.kind)
                and self.since_s <= max(offset_s, 0) <= self.until_s
                and self._involves(event)
            ):
                yield offset_s, event

    def why_nothing(self, agent_names: Sequence[str]) -> str:
        """Call it after `pick` has found nothing."""
        for kind in self.kinds:
            if not fnmatch.filter(self._kinds_seen, kind.lower()):
                return f"No event matches: in this run, {unknown('kind', kind, self._kinds_seen)}"
        for agent in self.agents:
            if agent not in agent_names:
                return f"No event matches: in this run, {unknown('agent', agent, agent_names)}"
        return "No event matches."

    def _wants_kind(self, kind: str) -> bool:
        self._kinds_seen.add(kind)
        return not self.kinds or any(fnmatch.fnmatchcase(kind.lower(), glob.lower()) for glob in self.kinds)

    def _involves(self, event: Event) -> bool:
        if not self.agents:
            return True
        # A message's kind or an agent's role may be spelled like an agent's name.
        named = [value for key, value in event.detail.items() if key not in ("kind", "role")]
        return any(agent in (event.observer, event.subject) or agent in named for agent in self.agents)


def format_event(offset_s: float, event: Event) -> str:
    """One line, whatever the event holds."""
    detail = _spell_json(event.detail) if event.detail else ""
    line = (
        f"{offset_s:9.3f}  {event.event_id:<8} {event.observer:<14} {event.kind:<26} {event.subject} {detail}"
    )
    return printable(line).replace("\n", "\\n").rstrip()
