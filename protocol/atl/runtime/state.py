"""One agent's facts, and the trace of the call in progress. Compiled code knows this as `rt`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

import msgspec

from protocol.atl.errors import AtlError, over_limit
from protocol.atl.limits import Limits
from protocol.atl.runtime.jsonform import to_json
from protocol.atl.runtime.library import library_for
from protocol.atl.runtime.packing import CannotPack, Packed, pack, unpack
from protocol.atl.runtime.tags import (
    EXACT,
    Origin,
    Tag,
    from_conf,
    recorded_as,
    tag_exhibit,
    to_conf,
    with_origin,
)
from protocol.atl.runtime.values import preview, type_name

_Argument = TypeVar("_Argument")
_Reply = TypeVar("_Reply")


class FetchFailed(msgspec.Struct, frozen=True):
    """Stands in a fetcher's reply for a uri that it could not read. The program sees `reason`."""

    reason: str


class Finished(msgspec.Struct, frozen=True):
    """A fact. `value` is its transcript form: as fetched, or `{"data", "conf"}` if stipulated."""

    kind: Literal["exhibit", "stipulation"]
    name: str
    value: Any
    """`None` for a stipulation that JSON cannot express."""
    packed: Packed | None = None
    """A stipulation that its transcript form would alter, as it really is."""


Fetch = Callable[[list[str]], Mapping[str, Any]]
OnFact = Callable[[Finished], object]
Recall = Callable[[str], Finished | None]

_URI_CHARS_MAX = 8192
_UNKNOWN_URI = FetchFailed("no fetcher knows this uri")


class HostFailure(BaseException):
    """Carries a callback's own exception past the program's `try` blocks."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class State:
    def __init__(self, limits: Limits, fetch: Fetch, refetch: Fetch, recall: Recall, on_fact: OnFact) -> None:
        self.limits = limits
        self.library = library_for(limits)
        self.exhibits: dict[str, Any] = {}
        self.stipulations: dict[str, tuple[Any, Tag, str]] = {}
        """Each with its tag, and how the trace shows its reuse."""
        self.fleeting: list[str] = []
        """Stipulations that cannot be kept outside this process, and so end with the call."""
        self.reused: dict[str, None] = {}
        """Stipulations that this call found ready, in order."""
        self.tag = EXACT
        """The tag of the value that the last call returned."""
        self.trace: list[str] = []
        self.room = limits.trace_lines
        """Trace lines left. Below zero, it counts the lines that were dropped."""
        self._loaded: dict[str, Any] = {}
        self._tags: dict[str, Tag] = {}
        self._levels: dict[str, Tag] = {}
        """The same tags as plain numbers, which compare several times faster."""
        self._fetch, self._refetch, self._recall, self._on_fact = fetch, refetch, recall, on_fact

    def load(self, uri: Any, /) -> Any:
        try:
            value = self._loaded[uri]
        except (KeyError, TypeError):
            self._ensure([uri])
            value = self._loaded[uri]
        self.tag = self._tags[uri]
        return value

    def load_all(self, uris: Any, /) -> list[Any]:
        if isinstance(uris, str):
            raise AtlError("runtime", "load_all() takes a list of uris", "For one uri, use load().")
        uris = uris if type(uris) is list else self.library.guards.collect(uris)
        try:
            loaded = list(map(self._loaded.__getitem__, uris))
        except (KeyError, TypeError):
            self._ensure(uris)
            loaded = list(map(self._loaded.__getitem__, uris))
        self.tag = with_origin(min(map(self._levels.__getitem__, uris), default=EXACT), "exhibit", None)
        return loaded

    def refetch(self, uri: Any, /) -> Any:
        self._record_fetched(self._refetch, [_checked_uri(uri)])
        return self.load(uri)

    def _ensure(self, uris: list[Any]) -> None:
        distinct = dict.fromkeys(map(_checked_uri, uris))
        if missing := [uri for uri in distinct if uri not in self.exhibits]:
            self._record_fetched(self._fetch, missing)
        for uri in distinct:
            if uri not in self._loaded:
                self._loaded[uri], self._tags[uri] = tag_exhibit(uri, self.exhibits[uri])
                self._levels[uri] = +self._tags[uri]

    def _record_fetched(self, fetch: Fetch, uris: list[str]) -> None:
        """Keep every success, then raise the first failure."""
        reply = _ask_host(fetch, uris)
        failure = None
        for uri in uris:
            try:
                raw = self._checked_exhibit(uri, reply.get(uri, _UNKNOWN_URI))
            except AtlError as error:
                failure = failure or error
                continue
            self.exhibits[uri] = raw
            self._loaded.pop(uri, None)
            _ask_host(self._on_fact, Finished("exhibit", uri, raw))
        if failure:
            raise failure

    def _checked_exhibit(self, uri: str, raw: Any) -> Any:
        if isinstance(raw, FetchFailed):
            raise AtlError("runtime", f"cannot load {preview(uri)}: {raw.reason}")
        return to_json(raw, self.limits, "the fetched value")

    def recalls(self, name: str) -> bool:
        """Whether the host holds this stipulation, which is then taken."""
        if fact := _ask_host(self._recall, name):
            self.adopt(fact)
        return fact is not None

    def adopt(self, fact: Finished) -> None:
        if packed := fact.packed:
            value, conf, source = unpack(packed.value), packed.conf, packed.source
        else:
            value, conf, source = fact.value["data"], fact.value["conf"], None
        if fact.name not in self.stipulations:
            self._keep(fact.name, value, with_origin(from_conf(conf), "stipulation", source))

    def _keep(self, name: str, value: Any, tag: Tag) -> None:
        self.stipulations[name] = value, tag, f"{preview(value)} (reused)"

    def stipulate(self, label: str, name: str, value: Any, tag: Tag) -> tuple[Any, Tag]:
        if name in self.stipulations:  # A deeper call finished first.
            value, tag, shown = self.stipulations[name]
            self.reused[name] = None
            self.note(label + shown)
            return value, tag
        tag = recorded_as("stipulation", value, tag, tag)
        self.note(f"{label}{preview(value)} (conf {to_conf(tag)})")
        exported, packed = self._exported(name, value, tag), None
        with suppress(CannotPack):
            packed = pack(value, tag, self.limits)
        if exported or packed:
            _ask_host(self._on_fact, Finished("stipulation", name, exported, packed))
        else:
            self.note(f"S {name} cannot be kept, so it lasts for this call only")
            self.fleeting.append(name)
        self._keep(name, value, tag)
        return value, tag

    def _exported(self, name: str, value: Any, tag: Tag) -> dict[str, Any] | None:
        try:
            return {"data": to_json(value, self.limits, "it"), "conf": to_conf(tag)}
        except AtlError as error:
            self.note(f"S {name} is left out of the transcript: {error.message}")
            return None

    def note(self, line: str) -> None:
        self.room -= 1
        if self.room >= 0:
            self.trace.append(line)

    def finish_call(self) -> list[str]:
        """Get ready for the next call, and return this one's trace."""
        while self.fleeting:
            self.stipulations.pop(self.fleeting.pop(), None)
        trace = self.trace
        if self.room < 0:
            trace.append(f"... and {-self.room:,} more lines")
        self.trace = []
        self.reused.clear()
        self.room = self.limits.trace_lines
        return trace


def describe(value: Any, tag: Tag) -> str:
    """A value as a trace line shows it."""
    shown: str | None = getattr(tag, "shown", None)
    if shown:
        return shown
    if isinstance(tag, Origin) and tag.source is not None:
        shown = f"{preview(value)} from {preview(tag.source)} (conf {to_conf(tag)})"
        if tag.kind == "exhibit":  # Such a tag belongs to one value.
            tag.shown = shown
        return shown
    return preview(value) if tag == EXACT else f"{preview(value)} (conf {+tag})"


def _checked_uri(uri: Any) -> str:
    if not isinstance(uri, str):
        raise AtlError("runtime", f"a uri is a string, not the {type_name(uri)} {preview(uri)}")
    if len(uri) > _URI_CHARS_MAX:
        raise over_limit("a uri", _URI_CHARS_MAX, "characters")
    uri.encode()  # Half of a surrogate pair could be neither sent nor signed.
    return str(uri)


def _ask_host(callback: Callable[[_Argument], _Reply], argument: _Argument) -> _Reply:
    try:
        return callback(argument)
    except (AtlError, MemoryError, RecursionError):
        raise
    except Exception as error:
        raise HostFailure(error) from None
