"""Services that answer from a recording. Each conversation finds the world as it was when that began."""

from bisect import bisect, insort
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from protocol.records import Json
from town.base.redaction import Redactor
from town.surround.recording.catalogue import Aliases, ids_in
from town.surround.recording.format import HttpCall, McpCall
from town.surround.recording.library import Entry, Library, question_of
from town.surround.recording.scrubber import Scrubber

Recorded = TypeVar("Recorded", HttpCall, McpCall)

_NUMBER = itemgetter(0)


@dataclass(frozen=True)
class Match(Generic[Recorded]):
    call: Recorded
    entry: Entry
    is_close: bool
    """Whether it differs only in ids and times."""
    among: list[int]
    at: int
    ids: list[str]


class Playback:
    """One conversation."""

    def __init__(self, library: Library, redactor: Redactor, nonce: str, *, renews_ids: bool) -> None:
        self.aliases, self.scrub = Aliases(nonce), Scrubber(redactor, nonce)
        self._library, self._renews_ids = library, renews_ids
        self._tried: set[int] = set()
        self._taken: set[int] = set()
        self._cursors: dict[int, int] = {}
        """Where each list of candidates was last answered from, by its identity."""
        self._last_change: dict[str, int] = {}
        self._made: defaultdict[str, list[tuple[int, Json]]] = defaultdict(list)

    def find(self, asked: Recorded) -> Match[Recorded] | None:
        """None if it has nothing at that place, or only what followed an effect that has just failed."""
        (place, text), calls = question_of(asked), self._library.calls
        close = calls.like(place, self.aliases.as_recorded(text))
        if not (among := close or calls.at(place)):
            return None
        at = self._next_in(among) if close else 0
        entry = self._library.entries[among[at]]
        if entry.changes:
            self._tried.add(entry.number)
        elif entry.after in self._tried and entry.after not in self._taken:
            return None
        assert isinstance(entry.call, type(asked))
        return Match(entry.call, entry, bool(close), among, at, ids_in(text))

    def take(self, match: Match[Recorded], place: str) -> Recorded:
        """Carry the call out, and return it with this conversation's ids in its reply."""
        entry, aliases, library = match.entry, self.aliases, self._library
        if match.is_close:
            self._cursors[id(match.among)] = match.at
            for recorded, live in zip(library.calls.ids[entry.number], match.ids, strict=False):
                if aliases.as_recorded(live) not in library.known_ids:
                    aliases.pair(recorded, live)
        else:
            library.missed.add(place)
        is_repeat = entry.number in self._taken
        for made in entry.made if self._renews_ids and not is_repeat else ():
            aliases.renew(made)
        self._taken.add(entry.number)
        if isinstance(call := match.call, McpCall):
            host, call = call.server, replace(call, result=aliases.as_live(call.result))
        else:
            fields = {name: aliases.as_live(getattr(call, name)) for name in ("reply", "location", "link")}
            host, call = call.request.split()[1].partition("/")[0], replace(call, **fields)
            if (amended := self._with_changes(entry, call)) is not None:
                return amended
        if entry.changes:
            self._last_change[host] = max(entry.number, self._last_change.get(host, 0))
        elif is_repeat and self._last_change.get(host, -1) > entry.number:
            library.stale.add(place)
        return call

    def _next_in(self, among: list[int]) -> int:
        """An effect gets the first that is unused. A read moves on with the effects, and as it is polled."""
        entries, last = self._library.entries, self._cursors.get(id(among), -1)
        at = chosen = max(last, 0)
        if entries[among[at]].changes:
            while at + 1 < len(among) and among[at] in self._taken:
                at += 1
            return at
        while (at := at + 1) < len(among):
            after, before = entries[among[at]].after, entries[among[chosen]].after
            if after == before or after not in self._taken:
                return at if after == before and chosen == last else chosen
            chosen = at
        return chosen

    def _with_changes(self, entry: Entry, call: HttpCall) -> HttpCall | None:
        """An agent may look for what it made before it tries again, and must then find it."""
        method, address = call.request.rstrip("/").split()
        if entry.changes and isinstance(call.reply, dict):
            whole = self.aliases.as_live(call.arguments) | call.reply
            insort(self._made[address], (entry.number, whole), key=_NUMBER)
        if method != "GET":
            return None
        collection, _, last = (address if call.status == 404 else f"{address}/").rpartition("/")
        wanted = self.aliases.as_live(call.arguments)
        made_there = self._made.get(collection, [])
        since = (it for _, it in made_there[bisect(made_there, entry.number, key=_NUMBER) :])
        made = [
            it for it in since if all(str(it.get(name, value)) == value for name, value in wanted.items())
        ]
        if call.status == 404:
            found = [it for it in made if self.aliases.as_live(last) in map(str, it.values())]
            return replace(call, status=200, reply=found[-1]) if found else None
        return replace(call, reply=longer) if made and (longer := _extended(call.reply, made)) else None


def _extended(listing: Any, items: list[Json]) -> Any:
    if isinstance(listing, dict):
        name = next((name for name, it in listing.items() if isinstance(it, list)), None)
        return name and listing | {name: listing[name] + items}
    return listing + items if isinstance(listing, list) else None


class Playbacks:
    """One trial."""

    def __init__(self, library: Library, redactor: Redactor) -> None:
        self.library, self._redactor = library, redactor
        self._by_nonce: dict[str, Playback] = {}

    def of(self, nonce: str) -> Playback:
        # An agent that stores a server's ids must not be given the same one for two requests.
        if nonce not in self._by_nonce:
            self._by_nonce[nonce] = Playback(
                self.library, self._redactor, nonce, renews_ids=bool(self._by_nonce)
            )
        return self._by_nonce[nonce]
