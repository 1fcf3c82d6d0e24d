"""Passing the agent's requests on to the real servers, and keeping what is said."""

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.request import getproxies, proxy_bypass

from town.base.http import HttpFailure, new_client, open_stream
from town.base.urls import is_loopback
from town.surround.faults.action import HangUp
from town.surround.recording.transcribe import Exchange
from town.surround.responders.upstream import HOP_BY_HOP
from town.surround.wires.messages import Request, Response

if TYPE_CHECKING:
    from httpx2 import AsyncClient

    from town.surround.open_call import Peer

REPLY_BYTES_MAX = 16 << 20


class Tape:
    def __init__(self, direct: "AsyncClient", by_proxy: "AsyncClient") -> None:
        self.exchanges: list[Exchange] = []
        """With their credentials. They are never written down."""
        self.failures: dict[str, HttpFailure] = {}
        """By host."""
        self._direct, self._by_proxy = direct, by_proxy

    async def pass_on(self, request: Request, peer: "Peer") -> None:
        """The reply reaches the agent as it arrives. Raises `HangUp` if the server gives none."""
        is_near = is_loopback(request.host.rsplit(":", 1)[0].strip("[]")) or proxy_bypass(request.host)
        try:
            async with open_stream(
                self._direct if is_near else self._by_proxy,
                request.method,
                f"{request.origin}{request.path}?{request.query}".removesuffix("?"),
                timeout_s=math.inf,
                bytes_max=REPLY_BYTES_MAX,
                headers={name: it for name, it in request.headers.items() if name not in HOP_BY_HOP},
                content=request.body,
            ) as stream:
                headers = {name: it for name, it in stream.headers.items() if name not in HOP_BY_HOP}
                # A client may leave a stream once it has read enough, so what came so far is always kept.
                self.exchanges.append(
                    Exchange(request, Response(stream.status, headers, chunks := list[bytes]()))
                )
                await peer.begin(Response(stream.status, headers, [], streamed=True))
                async for chunk in stream.chunks:
                    chunks.append(chunk)
                    await peer.write(chunk)
        except HttpFailure as failure:
            self.failures[request.host] = failure
            raise HangUp from None
        await peer.end()


@asynccontextmanager
async def open_tape() -> AsyncIterator[Tape]:
    """It trusts the authorities, and uses the proxy, that the agent would have. Raises `InputError`."""
    names = filter(None, map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")))
    ca_file = next(map(Path, names), None)
    async with (
        new_client(ca_file) as direct,
        new_client(ca_file, https_proxy=getproxies().get("https")) as by_proxy,
    ):
        yield Tape(direct, by_proxy)
