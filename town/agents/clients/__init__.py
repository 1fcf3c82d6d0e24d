"""Clients of the daemon. Each takes any operation of the table."""

from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Literal

from actors import open_websocket_link
from town.agents.clients.base import Client, Keys, Unreachable
from town.agents.clients.link import LinkClient, open_link_client

Wire = Literal["ws", "http"]

__all__ = ["Client", "Keys", "LinkClient", "Unreachable", "Wire", "connect", "open_link_client"]


def connect(url: str, keys: Keys = Keys(), wire: Wire = "ws") -> AbstractAsyncContextManager[Client]:  # noqa: B008
    """A client of the daemon at an `http://` or `https://` address. Raises `Unreachable`."""
    url = url.rstrip("/")
    if wire == "http":
        from town.agents.clients.http import open_http_client

        return open_http_client(url, keys)
    address = url.replace("http", "ws", 1) + (f"/runs/{keys.run_id}/ws" if keys.run_id else "/ws")
    return open_link_client(partial(open_websocket_link, address, headers=list(keys.headers().items())))
