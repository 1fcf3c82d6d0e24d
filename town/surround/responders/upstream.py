"""Passing bytes, or one request, on to a real server."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import h11
import trio

from town.surround.faults.action import HangUp
from town.surround.wires.messages import Request, Response

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "accept-encoding", "expect"}
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


async def join(one: trio.SocketStream, other: trio.SocketStream, on_bytes: Callable[[], object]) -> None:
    """Copy each way until both are done or either breaks, and close them."""

    async def copy(source: trio.SocketStream, sink: trio.SocketStream) -> None:
        with suppress(*_BROKEN):
            async for chunk in source:
                on_bytes()
                await sink.send_all(chunk)
            await sink.send_eof()
            return
        both.cancel_scope.cancel()

    async with one, other, trio.open_nursery() as both:
        both.start_soon(copy, one, other)
        both.start_soon(copy, other, one)


async def forward(dial: Callable[[], Awaitable[trio.abc.Stream]], request: Request) -> Response:
    """The server's whole reply. Raises `HangUp` if there is none."""
    http, head, body = h11.Connection(h11.CLIENT), None, b""
    headers = [(name, value) for name, value in request.headers.items() if name not in HOP_BY_HOP]
    target = f"{request.path}?{request.query}".removesuffix("?")
    try:
        async with await dial() as stream:
            start = h11.Request(
                method=request.method,
                target=target,
                headers=[*headers, ("content-length", str(len(request.body)))],
            )
            await stream.send_all(
                http.send(start) + http.send(h11.Data(request.body)) + http.send(h11.EndOfMessage())
            )
            while not isinstance(event := http.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    http.receive_data(bytes(await stream.receive_some()))
                elif isinstance(event, h11.Response):
                    head = event
                elif isinstance(event, h11.Data):
                    body += event.data
    except (*_BROKEN, h11.ProtocolError):
        raise HangUp from None
    assert head is not None
    kept = {
        name.decode(): value.decode("latin-1")
        for name, value in head.headers
        if name.decode() not in HOP_BY_HOP
    }
    if not kept.get("content-type", "").startswith("text/event-stream"):
        return Response(head.status_code, kept, [body])
    events = [event + b"\n\n" for event in body.replace(b"\r\n", b"\n").split(b"\n\n") if event]
    return Response(head.status_code, kept, events, streamed=True, midway=len(events) // 2)
