"""Keeping web pages on other origins away from a server.

A browser names the page's origin on every WebSocket and every request that is not a plain read. A page
can also point its own host name at loopback, so a loopback server answers only to loopback names.
"""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from town.base.urls import is_loopback

App = Callable[[Any, Any, Any], Awaitable[None]]

_REFUSAL = b'{"detail":"This server does not answer pages on another origin, or under another host name."}'


def guard_origins(app: App, *, loopback: bool, hosts: Collection[str] = ()) -> App:
    def allowed(headers: dict[bytes, bytes]) -> bool:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host:
            return False
        return not loopback or _is_own_name(host, tuple(hosts))

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or allowed(dict(scope["headers"])):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 403, "headers": headers})
            await send({"type": "http.response.body", "body": _REFUSAL})

    return guarded


@lru_cache(64)
def _is_own_name(host: str, hosts: tuple[str, ...]) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in hosts or is_loopback(name)
    return False
