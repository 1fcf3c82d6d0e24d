"""A server behind streamable HTTP, reached under Town's HTTP policy."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from town.base.http import HttpFailure, Reply, counted_chunks, new_client, status_failure, transport_failure
from town.base.redaction import Redactor
from town.base.urls import normalise_url
from town.path.mcp.transport import MESSAGE_BYTES_MAX, Broken, Transport

GOODBYE_S = 0.5
_WRONG_PATH = "Give the endpoint's whole address, which often ends in /mcp."

# The SDK posts each request in a copy of its sender's context.
_failures: ContextVar[list[Broken]] = ContextVar("failures")


class HttpTransport(Transport):
    name = "http"

    def __init__(self, url: str, headers: Mapping[str, str], tools: Sequence[str] = ()) -> None:
        """The names in `tools` are no secret, even where the URL's query holds them."""
        self.url = normalise_url(url)
        self.endpoint = self.url
        """Where the server last took a call, after any redirect."""
        self.headers = headers
        self._redactor = Redactor.for_address(self.url, headers, public=list(tools))

    def watch(self) -> list[Broken]:
        _failures.set([])
        return _failures.get()

    def redact(self, value: Any) -> Any:
        return self._redactor(value)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        async with new_client() as client:
            client.headers.update(self.headers)
            client.event_hooks = {"request": [_before], "response": [_after, self._note_endpoint]}
            async with streamable_http_client(
                self.url,
                http_client=client,
                max_sse_event_size=MESSAGE_BYTES_MAX,
                keep_open_on_network_error=True,
            ) as streams:
                yield streams

    async def _note_endpoint(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" and response.is_success:
            self.endpoint = str(response.request.url)


def network_failure(error: Exception) -> Broken:
    failure = transport_failure(error)
    return Broken(str(failure), failure.fix)


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._wire = httpx2.Response(response.status_code, headers=response.headers, stream=response.stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async with aclosing(counted_chunks(self._wire, MESSAGE_BYTES_MAX)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except HttpFailure as failure:
            _failures.get([]).append(Broken(str(failure), failure.fix))
            raise httpx2.ReadError(failure.category) from None

    async def aclose(self) -> None:
        await self._wire.aclose()


async def _before(request: httpx2.Request) -> None:
    # An earlier request of this task was a step on the way: a redirect, or a revision that was declined.
    if request.method == "POST":
        _failures.get([]).clear()
    # The SDK shields the end of a session from the deadline.
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(GOODBYE_S).as_dict()


async def _after(response: httpx2.Response) -> None:
    response.stream = _BoundedBody(response)
    if response.request.method == "POST" and (broken := await _not_mcp(response)):
        _failures.get([]).append(broken)


async def _not_mcp(response: httpx2.Response) -> Broken | None:
    status = response.status_code
    if response.is_success:
        if response.headers.get("Content-Type", "").lower().startswith("text/event-stream"):
            return None
    elif status in (401, 403):
        return Broken(f"HTTP {status}", "Give credentials with --header.")
    try:
        if "jsonrpc" in Reply(status, response.headers, await response.aread()).json_object():
            return None
        seen = "JSON that is not JSON-RPC"
    except HttpFailure as failure:
        seen = str(failure)
    if response.is_success:
        return Broken(seen, _WRONG_PATH)
    failure_by_status = status_failure(status)
    return Broken(str(failure_by_status), _WRONG_PATH if status in (404, 405) else failure_by_status.fix)
