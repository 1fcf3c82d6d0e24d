"""The API that the nightly job reads: `python -m bench._records_api`. It prints its address.

`/NIGHT/N` is record N. One record is missing, and every 25th is refused once with 429. `/NIGHT/served` counts
the 200s. It is as lean as can be, so that its cost hides no difference between its clients.
"""

import asyncio
from collections import Counter

TOKEN = "the-bench-token"
MISSING = 13

_refused: set[bytes] = set()
_served = Counter[bytes]()


def _answer(request: bytes) -> tuple[bytes, bytes]:
    path = request.split(b" ", 2)[1]
    _, night, number = path.split(b"/")
    if number == b"served":
        return b"200 OK", b"%d" % _served[night]
    if TOKEN.encode() not in request:
        return b"401 Unauthorized", b"{}"
    if int(number) == MISSING:
        return b"404 Not Found", b"{}"
    if int(number) % 25 == 0 and path not in _refused:
        _refused.add(path)
        return b"429 Too Many Requests\r\nRetry-After: 1", b"{}"
    _served[night] += 1
    return b"200 OK", b'{"id": %b, "name": "Record %b", "cents": %d, "tags": ["a", "b"]}' % (
        number,
        number,
        100 * int(number),
    )


class _Connection(asyncio.Protocol):
    def connection_made(self, transport) -> None:
        self._transport, self._unread = transport, b""

    def data_received(self, data: bytes) -> None:
        *requests, self._unread = (self._unread + data).split(b"\r\n\r\n")
        for status, body in map(_answer, requests):
            head = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            self._transport.write(head % (status, len(body)) + body)


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=512)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
