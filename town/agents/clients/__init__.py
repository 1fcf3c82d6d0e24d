"""Clients of the daemon. Each takes any operation of the table."""

from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Literal

from town.agents.clients.base import Client, Keys, Unreachable
from town.agents.clients.link import LinkClient, dial_websocket, open_link_client

Wire = Literal["ws", "http"]

__all__ = ["Client", "Keys", "LinkClient", "Unreachable", "Wire", "connect", "open_link_client"]


def connect(url: str, keys: Keys = Keys(), wire: Wire = "ws") -> AbstractAsyncContextManager[Client]:  # noqa: B008
    """A client of the daemon at an `http://` or `https://` address. Raises `Refused` or `Unreachable`."""
    url = url.rstrip("/")

    def over_http() -> AbstractAsyncContextManager[Client]:
        from town.agents.clients.http import open_http_client

        return open_http_client(url, keys)

    return over_http() if wire == "http" else open_link_client(partial(dial_websocket, url, keys), over_http)
