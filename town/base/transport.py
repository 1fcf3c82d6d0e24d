"""Connections for `town.base.http`. Loading certificate authorities is slow, so only HTTPS pays for it."""

import logging
import ssl
from functools import cache
from pathlib import Path

import httpx2

from town.base.errors import InputError

# Below this level httpx2 logs each URL with its query, which may hold a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)


class Transport(httpx2.AsyncBaseTransport):
    def __init__(self, ca_file: Path | None, https_proxy: str | None = None) -> None:
        self._https_proxy = https_proxy
        self._trusted = ca_file and trusting(ca_file)
        self._pools: dict[bool, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not 0 <= (request.url.port or 0) < 1 << 16:
            raise httpx2.InvalidURL("the port is out of range")
        secure = request.url.scheme == "https"
        if secure not in self._pools:
            # The plain pool needs a context that it never uses. An empty one trusts nobody.
            context = (self._trusted or trusting(None)) if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._pools[secure] = httpx2.AsyncHTTPTransport(
                verify=context, trust_env=False, proxy=self._https_proxy if secure else None
            )
        return await self._pools[secure].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


@cache
def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """Raises `InputError` if the file holds no certificates."""
    if ca_file is None:
        return httpx2.create_ssl_context(trust_env=False)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{ca_file}: certificate authorities cannot be read from it: {cause}.") from None
