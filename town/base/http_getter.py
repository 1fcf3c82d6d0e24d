"""Many small GETs from one origin, under the policy of `town.base.http`.

`load` uses it, since the general client spends more CPU on a request than the daemon does on a whole task.
"""

import select
import ssl
from collections.abc import Mapping
from urllib.parse import quote

import httptools
import trio

from town.base import http
from town.base.errors import InputError
from town.base.text import excerpt
from town.version import __version__

CONNECTIONS_MAX = 100

_HEAD_BYTES_MAX = 64 << 10
_CHUNK_BYTES = 64 << 10
_IDLE_S_MAX = 30.0
_KEPT_IN_A_TARGET = "/?%:@!$&'()*+,;=[]"


class _Headers(dict[str, str]):
    """By name in lower case."""

    def get(self, name: str, default: str | None = None) -> str | None:  # type: ignore[override]
        return super().get(name.lower(), default)


class _Response:
    """The methods that start with `on_` are the parser's callbacks."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)  # type: ignore[arg-type,unused-ignore]
        self.status, self.body_bytes = 0, 0
        self.headers = _Headers()
        self.chunks: list[bytes] = []
        self.is_whole = self.is_reusable = False

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise httptools.HttpParserError("a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Otherwise it is a trailer.
            key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
            self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers.clear()

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self.body_bytes += len(chunk)

    def on_message_complete(self) -> None:
        self.is_whole, self.is_reusable = self.status > 0, self.parser.should_keep_alive()

    def feed(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            if not self.is_whole:
                raise
            self.is_reusable = False

    def end(self) -> None:
        """The connection has closed, which ends only a body with no stated length."""
        if not self.status or "content-length" in self.headers or "transfer-encoding" in self.headers:
            raise trio.BrokenResourceError
        self.is_whole = True


class _Connection:
    def __init__(self, plain: trio.SocketStream, stream: trio.abc.Stream) -> None:
        self.socket, self.stream = plain.socket, stream
        self.idle_since = self.received_bytes = 0.0
        self._readable = select.poll()
        self._readable.register(self.socket, select.POLLIN)

    def is_fit(self) -> bool:
        """What comes while no request is out answers none: the server has hung up, or is about to."""
        return trio.current_time() < self.idle_since + _IDLE_S_MAX and not self._readable.poll(0)

    async def exchange(self, request: bytes, bytes_max: int) -> _Response:
        response, self.received_bytes = _Response(), 0
        await self.stream.send_all(request)
        while not response.is_whole:
            if data := await self.stream.receive_some(_CHUNK_BYTES):
                self.received_bytes += len(data)
                response.feed(bytes(data))
            else:
                response.end()
            if response.status:
                http.check_body(response.headers, response.body_bytes, bytes_max)
            # Chunks of one byte take six.
            if self.received_bytes > _HEAD_BYTES_MAX + (6 * bytes_max if response.status else 0):
                raise httptools.HttpParserError("too much that is not the body")
        return response


class Getter:
    """Any number of tasks may use it at once. `close` it at the end."""

    def __init__(self, scheme: str, host: str, port: int) -> None:
        self._secure, self._host, self._port = scheme == "https", _in_ascii(host), port
        shown = f"[{self._host}]" if ":" in self._host else self._host
        shown += "" if port == (443 if self._secure else 80) else f":{port}"
        self._usual = {"host": shown, "user-agent": f"town/{__version__}", "accept-encoding": "identity"}
        self._idle: list[_Connection] = []
        self._room = trio.Semaphore(CONNECTIONS_MAX)

    async def get(
        self, target: str, headers: Mapping[str, str], bytes_max: int = http.BODY_BYTES_MAX
    ) -> http.Reply:
        """`target` is the path and query. The headers must be printable ASCII, with names in lower case.

        Raises `HttpFailure`. The caller sets the deadline, and if cancelled, the connection is closed.
        """
        lines = "".join([f"{name}: {value}\r\n" for name, value in {**self._usual, **headers}.items()])
        request = (
            f"GET /{quote(target.removeprefix('/'), _KEPT_IN_A_TARGET)} HTTP/1.1\r\n{lines}\r\n".encode()
        )
        try:
            self._room.acquire_nowait()
        except trio.WouldBlock:
            await self._room.acquire()
        try:
            response = await self._exchange(request, bytes_max)
        except (
            OSError,
            trio.BrokenResourceError,
            httptools.HttpParserError,
            httptools.HttpParserUpgrade,
        ) as error:
            raise http.transport_failure(error) from None
        finally:
            self._room.release()
        return http.Reply(response.status, response.headers, b"".join(response.chunks))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().socket.close()

    async def _exchange(self, request: bytes, bytes_max: int) -> _Response:
        while self._idle:
            if not (connection := self._idle.pop()).is_fit():
                connection.socket.close()
                continue
            try:
                return await self._use(connection, request, bytes_max)
            except trio.BrokenResourceError:
                if connection.received_bytes:
                    raise
                break  # The server gave the connection up as the request left. A GET may be sent again.
        return await self._use(await self._connect(), request, bytes_max)

    async def _use(self, connection: _Connection, request: bytes, bytes_max: int) -> _Response:
        reusable = False
        try:
            response = await connection.exchange(request, bytes_max)
            reusable = response.is_reusable
        finally:
            if reusable:
                connection.idle_since = trio.current_time()
                self._idle.append(connection)
            else:
                connection.socket.close()
        return response

    async def _connect(self) -> _Connection:
        plain = await trio.open_tcp_stream(self._host, self._port)
        if not self._secure:
            return _Connection(plain, plain)
        return _Connection(
            plain, trio.SSLStream(plain, _tls(), server_hostname=self._host, https_compatible=True)
        )


def _in_ascii(host: str) -> str:
    """Python's own codec follows an older standard, which takes some names for those of other hosts."""
    if host.isascii():
        return host
    import httpx2

    try:
        return httpx2.URL(host=host).raw_host.decode()
    except httpx2.InvalidURL:
        raise InputError(f"{excerpt(host)} is not a host name. Check its spelling.") from None


def _tls() -> ssl.SSLContext:
    from town.base.transport import trusting

    return trusting(None)
