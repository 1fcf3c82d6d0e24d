"""Connections for `town.base.http`. Loading certificate authorities is slow, so only HTTPS pays for it."""

import ssl
from functools import cache
from pathlib import Path

import httpx2


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._pools: dict[bool, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        secure = request.url.scheme == "https"
        if secure not in self._pools:
            # The plain pool needs a context that it never uses. An empty one trusts nobody.
            context = trusting(self._ca_file) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._pools[secure] = httpx2.AsyncHTTPTransport(verify=context, trust_env=False)
        return await self._pools[secure].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


@cache
def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """Raises `OSError` if the file holds no certificates."""
    if ca_file is None:
        return httpx2.create_ssl_context(trust_env=False)
    return ssl.create_default_context(cafile=ca_file)
