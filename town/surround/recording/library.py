"""A recording, read from its file and indexed once for all of a command's trials."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from protocol.records import Json
from town.base.documents import load_document
from town.base.errors import InputError
from town.base.files import read_limited
from town.base.json_values import JsonError, parse_json
from town.base.redaction import Redactor
from town.base.shapes import ShapeError, fit, format_path
from town.surround.recording.catalogue import Catalogue, ids_in
from town.surround.recording.format import HttpCall, McpCall, Recording
from town.surround.recording.har import Har
from town.surround.recording.scrubber import Scrubber
from town.surround.recording.transcribe import transcribe
from town.surround.wires.http import is_query
from town.surround.wires.tools import writes

HAR_BYTES_MAX = 128 << 20

_ID_FIELD = re.compile(r"(^|_)(uu)?id$|Id$")
_STEP_THAT_VARIES = re.compile(r"(?<=/)(?!v\d)[^/]*[\d$@%][^/]*")


@dataclass(frozen=True)
class Entry:
    number: int
    call: HttpCall | McpCall
    changes: bool
    after: int | None
    """The last entry before it that changed something on its host."""
    made: list[str]
    """The ids that its server made up for it."""


class Library:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.entries: list[Entry] = []
        self.calls, self.scripts = Catalogue(), Catalogue()
        self.known_ids: set[str] = set()
        self.tools: dict[str, dict[str, Json]] = {}
        """Each MCP server's listings, by name."""
        self.missed: set[str] = set()
        """The places at which a trial has made a request that is not here."""
        self.stale: set[str] = set()
        """The places that a trial has read after an effect, and the recording only before it."""
        self._last_change: dict[str, int] = {}
        for listing in (it for it in recording.mcp if it.method == "tools/list"):
            tools = [it for it in listing.result.get("tools") or () if isinstance(it, dict)]
            self.tools.setdefault(listing.server, {}).update((str(it.get("name")), it) for it in tools)
        for script in recording.model:
            self.scripts.add("", f"{script.system}\n{script.asked}")
        for call in list[HttpCall | McpCall](recording.mcp) + list(recording.http):
            self._add(call)

    def hints(self, server: str, tool: object) -> Json:
        hints = self.tools.get(server, {}).get(str(tool), {}).get("annotations")
        return hints if isinstance(hints, dict) else {}

    @property
    def unannotated(self) -> set[str]:
        """The MCP tools that were called, and do not say whether they change anything."""
        calls = {
            (it.server, str(it.params.get("name"))) for it in self.recording.mcp if it.method == "tools/call"
        }
        return {
            tool
            for server, tool in calls
            if not {"readOnlyHint", "destructiveHint"} & self.hints(server, tool).keys()
        }

    def _add(self, call: HttpCall | McpCall) -> None:
        if isinstance(call, McpCall):
            host, reply = call.server, call.result
            changes = call.method == "tools/call" and writes(self.hints(host, call.params.get("name")))
        else:
            method, _, address = call.request.partition(" ")
            host, reply = address.partition("/")[0], call.reply
            changes = method not in ("GET", "HEAD") and call.status < 400
            changes = bool(call.price) or (changes and not is_query(address, call.arguments))
        self.calls.add(*question_of(call))
        self.known_ids.update(self.calls.ids[-1])
        made = [it for it in dict.fromkeys(_own_ids(reply)) if changes and it not in self.known_ids]
        self.known_ids.update(ids_in(msgspec.json.encode(reply).decode()))
        self.entries.append(Entry(len(self.entries), call, changes, self._last_change.get(host), made))
        if changes:
            self._last_change[host] = self.entries[-1].number


def question_of(call: HttpCall | McpCall) -> tuple[Hashable, str]:
    """Its place, which any request that could be answered alike shares, and the rest as text."""
    if isinstance(call, McpCall):
        return (call.server, call.method, str(call.params.get("name"))), _sorted(call.params)
    operation = str(call.arguments.get("method" if "jsonrpc" in call.arguments else "operationName"))
    head, slash, path = call.request.partition("/")
    route = _STEP_THAT_VARIES.sub("{id}", slash + path)
    return (head, route, operation, "http"), f"/{path} {_sorted(call.arguments)}"


def load_library(path: Path) -> Library:
    """From a recording or a HAR file. Raises `InputError`."""
    if path.suffix.lower() != ".har":
        document = load_document(path)
        if "log" not in document.value:
            if document.value.get("format", 1) != 1:
                raise document.error(("format",), "this Town reads format 1. Upgrade it, or record again.")
            return Library(document.convert(Recording))
    try:
        har = fit(parse_json(read_limited(path, HAR_BYTES_MAX)), Har)
        exchanges = list(har.exchanges())
    except JsonError as error:
        raise InputError(f"{path} {error} as JSON. Export the HAR file again.") from None
    except ShapeError as error:
        raise InputError(f"{path}: {format_path(error.path) or 'this is no HAR file'}: {error}") from None
    except ValueError:
        raise InputError(f"{path}: an entry's address or base64 is broken. Export the file again.") from None
    return Library(transcribe(exchanges, Scrubber(Redactor())))


def _sorted(arguments: Json) -> str:
    return msgspec.json.encode(arguments, order="sorted").decode()


def _own_ids(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (it for key, item in value.items() for it in _own_ids(item, key))
    elif isinstance(value, list):
        yield from (it for item in value for it in _own_ids(item, name))
    elif _ID_FIELD.search(name):
        yield from ids_in(str(value))
