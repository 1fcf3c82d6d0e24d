"""`load` over HTTP: a GET with the operator's credentials and pace, conditional if it can be."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

import trio

from town.base import http
from town.base.http_getter import Getter
from town.base.redaction import Redactor
from town.base.urls import origin
from town.tasks.origins import Origin, read_origin
from town.tasks.pacing import Book, Pace, local_pace
from town.tasks.sandbox.fetchers import Expiring, TryLater, UnknownUri, decoded
from town.tasks.sandbox.run import Fetch, FetchError

REMEMBERED_BYTES_MAX = 64 << 20
REFUSALS_BEFORE_PAUSE = 3
"""One 429 may be about one request. So many in a row are about the whole origin."""

_PAUSE_S, _PAUSE_S_MAX = 1.0, 3600.0
_PATIENCE_S_MAX = 30.0
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 530)}
_CONDITIONS = {"ETag": "if-none-match", "Last-Modified": "if-modified-since"}
_ENTRY_BYTES = 512
# Parsers disagree about where the host ends when an @ or a backslash stands near it.
_URI = re.compile(r"(\w+://[^/?#@\\]+)([/?][^#]*)?(#.*)?")

_origin_of = lru_cache(maxsize=256)(origin)


class _Remembered:
    """The latest bodies that came with a validator, so that a 304 can stand for one."""

    def __init__(self) -> None:
        self._entries = OrderedDict[str, tuple[dict[str, str], bytes, bool]]()
        self._bytes = 0

    def get(self, uri: str) -> tuple[dict[str, str], bytes, bool]:
        """The headers to ask with, the body, and whether that is JSON."""
        return self._entries.get(uri, ({}, b"", False))

    def put(self, uri: str, conditions: dict[str, str], body: bytes, is_json: bool) -> None:
        self._drop(uri)
        if conditions:
            self._entries[uri] = conditions, body, is_json
            self._bytes += self._size(uri)
        while self._bytes > REMEMBERED_BYTES_MAX:
            self._drop(next(iter(self._entries)))

    def _drop(self, uri: str) -> None:
        if uri in self._entries:
            self._bytes -= self._size(uri)
            del self._entries[uri]

    def _size(self, uri: str) -> int:
        conditions, body, _ = self._entries[uri]
        return len(uri) + len(body) + sum(map(len, conditions.values())) + _ENTRY_BYTES


class _Source:
    def __init__(self, settings: Origin, pace: Pace, remembered: _Remembered) -> None:
        self.getter = Getter(*settings.address)
        self._origin, self._pace, self._remembered = settings, pace, remembered
        self._name = str(settings)
        self._redact = Redactor((f"secret {name}", value) for name, value in settings.credentials.items())
        self._refusals = 0
        self._is_paced = settings.rate is not None

    async def fetch(self, uri: str, target: str, fresh: bool) -> Any:
        if self._is_paced:
            await self._await_turn()
        conditions, body, is_json = self._remembered.get(uri)
        headers = {"accept": "application/json, text/*;q=0.5", **conditions, **self._origin.headers}
        if fresh:
            headers["cache-control"] = "no-cache"
        try:
            reply = await self.getter.get(target, headers)
        except http.HttpFailure as failure:
            raise (TryLater if failure.category == "transport_error" else FetchError)(
                f"Town saw {failure}"
            ) from None
        if not (reply.status == 304 and conditions):
            await self._require_success(reply)
            body = reply.body
            is_json = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower().endswith("json")
            self._remembered.put(uri, _conditions_of(reply), body, is_json)
        self._refusals = 0
        value = decoded(body, is_json=is_json)
        if b"\\" in body or self._redact.occurs_in(body):  # An API may echo what it was sent.
            value = self._redact(value)
        return value if self._origin.ttl_s is None else Expiring(value, self._origin.ttl_s)

    async def _await_turn(self) -> None:
        """Leaves half of the task's time for the request itself."""
        patience_s = min((trio.current_effective_deadline() - trio.current_time()) / 2, _PATIENCE_S_MAX)
        gap_s = 1 / self._origin.rate if self._origin.rate else 0.0
        if (wait_s := await self._pace(self._name, Book(gap_s, max(patience_s, 0)))) > max(patience_s, 0):
            raise TryLater(f"its origin's rate limit has no room for {wait_s:.1f} s", wait_s, was_sent=False)
        if wait_s:
            await trio.sleep(wait_s)

    async def _require_success(self, reply: http.Reply) -> None:
        if 200 <= reply.status < 300:
            return
        retry_after_s = http.retry_after_s(reply.headers)
        self._refusals = self._refusals + 1 if _is_limit(reply.status, retry_after_s) else 0
        if self._refusals >= REFUSALS_BEFORE_PAUSE:
            self._is_paced = True
            await self._pace(self._name, Book(min(retry_after_s or _PAUSE_S, _PAUSE_S_MAX), 0, pause=True))
        raise status_error(reply.status, retry_after_s)


def status_error(status: int, retry_after_s: float | None) -> FetchError:
    seen = f"Town saw {http.status_failure(status)}"
    may_pass = status in _PASSING_STATUSES or _is_limit(status, retry_after_s)
    return TryLater(seen, retry_after_s) if may_pass else FetchError(seen)


def _is_limit(status: int, retry_after_s: float | None) -> bool:
    """Some APIs spell their rate limit as a 403 that says when to come back."""
    return status == 429 or (status in (403, 503) and retry_after_s is not None)


def _conditions_of(reply: http.Reply) -> dict[str, str]:
    headers = reply.headers
    if "no-store" in headers.get("Cache-Control", "").lower():
        return {}
    found = {
        ask: value
        for name, ask in _CONDITIONS.items()
        if (value := headers.get(name)) and value.isascii() and value.isprintable()
    }
    # A date counts whole seconds, so it cannot tell this body from a change later in the same second.
    if "if-none-match" in found or headers.get("Date") in (None, headers.get("Last-Modified")):
        found.pop("if-modified-since", None)
    return found


@asynccontextmanager
async def open_http_fetcher(origins: Sequence[str], shared: Pace | None = None) -> AsyncIterator[Fetch]:
    """From these origins only. A redirect is a failure, since it could lead anywhere. Raises `InputError`.

    An origin with a rate is paced through `shared`. The others never wait for the store.
    """
    local, remembered = local_pace(), _Remembered()
    sources: dict[object, _Source] = {
        it.address: _Source(it, shared if shared and it.rate else local, remembered)
        for it in map(read_origin, origins)
    }

    async def fetch(uri: str, fresh: bool) -> Any:
        parts = _URI.fullmatch(uri) if uri.isprintable() else None
        if not (parts and len(parts[1]) < 300 and (source := sources.get(_origin_of(parts[1])))):
            raise UnknownUri("it is not at an origin that may be fetched")
        return await source.fetch(uri, parts[2] or "", fresh)

    try:
        yield fetch
    finally:
        for source in sources.values():
            source.getter.close()
