"""A short run's events, for an evaluator that looks them up by kind and subject."""

from collections import defaultdict
from collections.abc import Iterable

from protocol.records import Event


class EventIndex:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._index: defaultdict[tuple[str, str | None], list[Event]] = defaultdict(list)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        self._index[event.kind, None].append(event)
        self._index[event.kind, event.subject].append(event)

    def of(self, kind: str, subject: str | None = None) -> list[Event]:
        """In the order in which they were added."""
        return self._index.get((kind, subject), [])
