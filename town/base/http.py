"""The one policy for Town's outgoing HTTP: one deadline, one byte budget, and failures in our own words.

```python
async with new_client() as client:
    reply = await exchange(client, "POST", url, json={"q": 1}, timeout_s=10)
    answer = reply.require_success().json_object()
```
"""

from __future__ import annotations

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from town.base.json_values import JsonError, parse_json

if TYPE_CHECKING:
    from pathlib import Path

    import httpx2

BODY_BYTES_MAX = 1 << 20

_WAIT_S_MAX = 1e9


class HttpFailure(Exception):
    """An exchange gave no usable answer. Its text holds nothing of the URL, the headers or the peer's body.

    `category` is one of `timeout`, `transport_error`, `http_status_<n>`, `unsupported_encoding`,
    `response_budget_exceeded`, `invalid_json` and `json_not_object`. The text completes "Town saw ...".
    """

    def __init__(self, category: str, seen: str, fix: str) -> None:
        super().__init__(seen)
        self.category = category
        self.fix = fix


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    def require_success(self) -> Reply:
        """Raises `HttpFailure` unless the status is 2xx."""
        if not 200 <= self.status < 300:
            raise status_failure(self.status)
        return self

    def json(self) -> Any:
        """Raises `HttpFailure`."""
        try:
            return parse_json(self.body)
        except JsonError as error:
            seen = "HTML" if self.body.lstrip().startswith(b"<") else f"a body that {error}"
            fix = "Check that the address is the service's own, not a web page or a login screen."
            raise HttpFailure("invalid_json", f"{seen} in place of JSON", fix) from None

    def json_object(self) -> dict[str, Any]:
        """Raises `HttpFailure`."""
        if not isinstance(value := self.json(), dict):
            raise HttpFailure("json_not_object", "JSON that is not an object", "Answer with a JSON object.")
        return value


@dataclass(frozen=True)
class Stream:
    """A response whose body is still arriving."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncGenerator[bytes, None]

    async def read(self) -> Reply:
        return Reply(self.status, self.headers, b"".join([chunk async for chunk in self.chunks]))

    async def event_data(self) -> AsyncGenerator[bytes, None]:
        """The data of each server-sent event that has any. `chunks` has the limit on their size."""
        import httpx2

        async def body() -> AsyncIterator[bytes]:
            async for chunk in self.chunks:
                yield chunk
            yield b":"  # Or httpx2 would take a last CR for the end of an event.

        headers, request = {"Content-Type": "text/event-stream"}, httpx2.Request("GET", "/")
        response = httpx2.Response(self.status, headers=headers, content=body(), request=request)
        events = aiter(httpx2.EventSource(response, max_event_size=None))
        try:
            async for event in events:
                if event.data:
                    yield event.data.encode()
        finally:
            # httpx2 closes none of its nested generators, so they are run to their end.
            await self.chunks.aclose()
            async for _ in events:
                pass


def new_client(ca_file: Path | None = None, *, https_proxy: str | None = None) -> httpx2.AsyncClient:
    """A client with no redirects, ambient proxy, cookies, compression or retries.

    It has no per-phase timeouts either: `exchange` and `open_stream` hold one total deadline.
    It trusts the system's certificate authorities, or only those in `ca_file`.
    Raises `InputError` if that file holds none. HTTPS is tunnelled through `https_proxy`, if one is given.
    """
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    from town.base.transport import Transport

    return httpx2.AsyncClient(
        transport=Transport(ca_file, https_proxy),
        trust_env=False,
        timeout=None,
        headers={"Accept-Encoding": "identity"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


async def exchange(
    client: httpx2.AsyncClient,
    method: str,
    url: str,
    *,
    timeout_s: float,
    bytes_max: int = BODY_BYTES_MAX,
    headers: Mapping[str, str] | None = None,
    json: object = None,
    content: bytes | None = None,
) -> Reply:
    """One request and its whole response, whatever the status.

    Raises `HttpFailure`. If cancelled, the connection is closed; the peer may have acted on the request.
    """
    async with open_stream(
        client,
        method,
        url,
        timeout_s=timeout_s,
        bytes_max=bytes_max,
        headers=headers,
        json=json,
        content=content,
    ) as stream:
        return await stream.read()


@asynccontextmanager
async def open_stream(
    client: httpx2.AsyncClient,
    method: str,
    url: str,
    *,
    timeout_s: float,
    bytes_max: int = BODY_BYTES_MAX,
    headers: Mapping[str, str] | None = None,
    json: object = None,
    content: bytes | None = None,
) -> AsyncIterator[Stream]:
    """Like `exchange`, a chunk at a time. The deadline covers the block, and leaving it early hangs up."""
    import httpx2
    import trio

    with trio.move_on_after(max(timeout_s, 0)) as deadline:
        try:
            async with (
                client.stream(method, url, headers=headers, json=json, content=content) as response,
                aclosing(counted_chunks(response, bytes_max)) as chunks,
            ):
                yield Stream(response.status_code, response.headers, chunks)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise transport_failure(error) from None
    if deadline.cancelled_caught:
        fix = "Answer sooner, or allow more time."
        raise HttpFailure("timeout", "no complete answer before the deadline", fix)


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """What `Retry-After` asks for, in seconds or as a date. None if it is absent or is neither."""
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(header := headers.get("Retry-After", ""))
        wait_s = mktime_tz(date) - time.time() if date else float(header)
    except (ValueError, OverflowError):
        return None
    return None if math.isnan(wait_s) else min(max(wait_s, 0.0), _WAIT_S_MAX)


def status_failure(status: int) -> HttpFailure:
    if 300 <= status < 400:
        seen, fix = f"a redirect (HTTP {status})", "Town follows no redirects: give the final address."
    elif status in (401, 403):
        seen, fix = f"HTTP {status}", "Check the credentials."
    elif status in (404, 405, 410):
        seen, fix = f"HTTP {status}", "Check the path of the address."
    else:
        seen, fix = f"HTTP {status}", "The server's log should say why."
    return HttpFailure(f"http_status_{status}", seen, fix)


async def counted_chunks(response: httpx2.Response, bytes_max: int) -> AsyncGenerator[bytes, None]:
    """The body as it arrives. Raises `HttpFailure` if it is compressed or over the budget."""
    check_body(response.headers, received := 0, bytes_max)
    async with aclosing(response.aiter_raw()) as chunks:
        async for chunk in chunks:
            check_body({}, received := received + len(chunk), bytes_max)
            yield chunk


def check_body(headers: Mapping[str, str], received_bytes: int, bytes_max: int) -> None:
    """Raises `HttpFailure` for one that is compressed, or that is or will be over the budget."""
    if headers.get("Content-Encoding", "").strip().lower() not in ("", "identity"):
        fix = "Honour Accept-Encoding: identity."
        raise HttpFailure("unsupported_encoding", "a compressed body, which Town did not ask for", fix)
    declared = headers.get("Content-Length", "")
    if received_bytes > bytes_max or (declared.isdecimal() and int(declared) > bytes_max):
        seen = f"a body over the limit of {bytes_max:,} bytes"
        raise HttpFailure("response_budget_exceeded", seen, "Send less, or raise the limit.")


def transport_failure(error: Exception) -> HttpFailure:
    """Our words for a client's error, whose own may quote the URL."""
    import socket
    import ssl

    import httpx2

    explanations: list[tuple[type[BaseException], str, str]] = [
        (
            ssl.SSLCertVerificationError,
            "a certificate that is not trusted",
            "Check its name, dates and issuer.",
        ),
        (ssl.SSLError, "a failed TLS handshake", "If the server speaks plain HTTP, use http://."),
        (socket.gaierror, "a host name that does not resolve", "Check its spelling."),
        (ConnectionRefusedError, "a refused connection", "Start the server, or check the port."),
        (httpx2.ProxyError, "a refusal by the proxy", "Check HTTPS_PROXY and its credentials."),
        (httpx2.ConnectError, "no way to connect", "Check the address and the network."),
        (httpx2.LocalProtocolError, "a request that HTTP cannot carry", "Check the headers."),
        (UnicodeError, "a request that HTTP cannot carry", "Use only ASCII in the headers."),
        (httpx2.InvalidURL, "an address that is not a URL", "Check the address."),
    ]
    causes = list(_causes(error))
    for kind, seen, fix in explanations:
        if any(isinstance(cause, kind) for cause in causes):
            return HttpFailure("transport_error", seen, fix)
    fix = "Check the server's log, and whether the address should be http:// or https://."
    return HttpFailure("transport_error", "the connection end without a whole HTTP response", fix)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from _causes(member)
            return
        error = error.__cause__ or error.__context__
