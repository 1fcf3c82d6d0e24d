"""Whatever the agent dials: HTTP or TLS for the boundary, or a tunnel to a real server that it may reach."""

import re
import ssl
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from http.client import responses
from socket import MSG_PEEK
from urllib.parse import urlsplit

import h11
import trio
from trio.testing import wait_all_tasks_blocked

from town.base.text import printable
from town.surround.boundary import Boundary
from town.surround.faults import MODEL
from town.surround.faults.action import HangUp
from town.surround.history import BOUNDARY
from town.surround.recording.tape import Tape
from town.surround.responders.upstream import forward, join
from town.surround.seal import Destination, Sandbox
from town.surround.wires.call import Call, Wire
from town.surround.wires.messages import Request, Response
from town.surround.wires.telemetry import takes_telemetry

BODY_BYTES_MAX = 32 << 20

_TLS_HANDSHAKE = b"\x16"
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)
_REQUEST_LINE = re.compile(rb"(?!PRI )[A-Z]{1,10}( [^\r\n]*( HTTP/1|$)|$)")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")
_GREETING_S = 5.0
_UNPLAYED_MAX = 20


class _Unplayable(Exception):
    """Its text completes "the agent dialed HOST and ..."."""


class Server:
    def __init__(self, sandbox: Sandbox, boundary: Boundary, wires: Sequence[Wire]) -> None:
        self.agents: dict[str, int] = {}
        """The port of each of the user's other agents, by its host name."""
        self.tape: Tape | None = None
        """With one, real servers answer."""
        self._sandbox, self._boundary, self._wires = sandbox, boundary, wires
        self._to_services: set[trio.SocketStream] = set()
        self._noted: set[tuple[str, str]] = set()
        sandbox.on_connection = self._serve
        boundary.on_services_lost = self._lose_services

    async def _serve(self, socket: trio.SocketStream, dialed: Destination) -> None:
        try:
            if dialed in self._sandbox.seal.reach:
                return await self._tunnel(socket, dialed)
            while dialed := await self._converse(socket, dialed):  # type: ignore[assignment]
                pass
        except (HangUp, *_BROKEN):
            pass
        except _Unplayable as problem:
            if not takes_telemetry(str(dialed)):
                self._note("dial_unplayed", dialed, str(problem))
        except Exception as error:
            # Not its text, which may quote a header.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{type(error).__name__} in {frame.name}, line {frame.lineno}"
            self._boundary.history.record("town_driver_error", {"error": where})
        finally:
            self._to_services.discard(socket)
            self._sandbox.clock.nudge()

    async def _tunnel(self, socket: trio.SocketStream, dialed: Destination) -> None:
        self._note("dial_reached", dialed)
        await join(socket, await trio.open_tcp_stream(*dialed), self._sandbox.clock.stir)

    async def _converse(self, socket: trio.SocketStream, dialed: Destination) -> Destination | None:
        """Serve requests until the agent hangs up. If it asks for a proxy's tunnel, returns where to."""
        stream = await self._secured(socket, dialed)
        http = h11.Connection(h11.SERVER)
        while request := await _receive(http, stream, dialed, self._sandbox.clock.nudge):
            peer = _Peer(http, stream, request.method == "HEAD", self._sandbox)
            if request.method == "CONNECT":
                await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
                host, _, port = request.path.rpartition(":")
                return Destination(host, int(port) if port.isdecimal() else 443)
            if request.headers.get("upgrade", "").lower() == "websocket":
                raise _Unplayable("asked for a WebSocket")
            await self._answer(request, peer, socket)
            if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                break
            http.start_next_cycle()
        with trio.move_on_after(1):
            await stream.aclose()
        return None

    async def _answer(self, request: Request, peer: "_Peer", socket: trio.SocketStream) -> None:
        own = self._agent_at(request.host)
        if self.tape and not own and request.origin != self._sandbox.address:
            return await self.tape.pass_on(request, peer)
        if own:
            call = self._wires[-1].read(request)
            assert isinstance(call, Call | Response)
        else:
            call = next(filter(None, (wire.read(request) for wire in self._wires)))
        if isinstance(call, Response):
            await peer.begin(call)
            await peer.write(b"".join(call.chunks))
            return await peer.end()
        if call.place != MODEL:
            self._to_services.add(socket)
        if own:
            # What the other agent does to the world is seen when it calls its own services.
            call, upstream = (
                replace(call, effect=False, via="agent"),
                partial(forward, partial(self._sandbox.dial, own), request),
            )
            return await self._boundary.serve(call, peer, upstream)
        return await self._boundary.serve(call, peer)

    def _agent_at(self, host: str) -> int | None:
        """By the request's own word for it, since what was dialed may be a proxy."""
        name, port = re.sub(r":\d+$", "", host), host.rpartition(":")[2]
        if name in _LOOPBACK and port in map(str, self.agents.values()):
            return int(port)
        return self.agents.get(name)

    async def _secured(self, socket: trio.SocketStream, dialed: Destination) -> trio.abc.Stream:
        clock, first = self._sandbox.clock, None
        with clock.alarm(_GREETING_S):
            first = await socket.socket.recv(1, MSG_PEEK)
        if first is None:
            self._note("dial_silent", dialed)  # Perhaps it waits for a greeting, as from MySQL.
            first = await socket.socket.recv(1, MSG_PEEK)
        if first != _TLS_HANDSHAKE:
            return socket
        stream = trio.SSLStream(
            socket, self._sandbox.seal.authority.serving(dialed.host), server_side=True, https_compatible=True
        )
        try:
            await stream.do_handshake()
        except trio.BrokenResourceError as error:
            if isinstance(error.__cause__, ssl.SSLError) and "ALERT" in (error.__cause__.reason or ""):
                raise _Unplayable("rejected Town's certificate") from None
            self._note("dial_abandoned", dialed)
            raise
        return stream

    def _note(self, kind: str, dialed: Destination, problem: str = "") -> None:
        if (kind, str(dialed)) not in self._noted and len(self._noted) < _UNPLAYED_MAX:
            self._noted.add((kind, str(dialed)))
            self._boundary.history.record(kind, {"to": printable(str(dialed)), "problem": problem}, BOUNDARY)

    def _lose_services(self) -> None:
        for wire in self._wires:
            wire.forget()
        # Soon, so that the call in hand can first begin its reply, as it would have.
        self._sandbox.nursery.start_soon(_hang_up_on, set(self._to_services))


async def _hang_up_on(sockets: set[trio.SocketStream]) -> None:
    await wait_all_tasks_blocked()
    for socket in sockets:
        socket.socket.close()


async def _receive(
    http: h11.Connection, stream: trio.abc.Stream, dialed: Destination, on_bytes: Callable[[], None]
) -> Request | None:
    head, body = None, bytearray()
    try:
        while not isinstance(event := http.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    await stream.send_all(http.send(h11.InformationalResponse(status_code=100, headers=[])))
                data = bytes(await stream.receive_some())
                on_bytes()
                if data and head is None and not http.trailing_data[0] and not _REQUEST_LINE.match(data):
                    raise _Unplayable("spoke something other than HTTP/1.1")
                http.receive_data(data)
            elif isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
                if len(body) > BODY_BYTES_MAX:
                    raise _Unplayable(f"sent a body over {BODY_BYTES_MAX >> 20} MiB")
    except h11.RemoteProtocolError:
        raise HangUp from None
    if head is None:
        return None
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in head.headers}
    host = re.sub(r":(80|443)$", "", headers.get("host", str(dialed)).lower())
    target, method = head.target.decode("latin-1"), head.method.decode()
    parts = urlsplit(f"//host{target}" if target.startswith("/") else target)
    path = target if method == "CONNECT" else parts.path or "/"
    return Request(method, host, path, parts.query, headers, bytes(body), isinstance(stream, trio.SSLStream))


class _Peer:
    def __init__(
        self, http: h11.Connection, stream: trio.abc.Stream, headers_only: bool, sandbox: Sandbox
    ) -> None:
        self._http, self._stream, self._headers_only, self._clock = http, stream, headers_only, sandbox.clock
        self._unsent = b""

    async def begin(self, head: Response) -> None:
        if self._http.our_state is not h11.SEND_RESPONSE:
            return
        length = {} if head.streamed else {"content-length": str(sum(map(len, head.chunks)))}
        reason = responses.get(head.status, "")
        headers = [*head.headers.items(), *length.items()]
        self._unsent = self._http.send(h11.Response(status_code=head.status, headers=headers, reason=reason))
        if not head.chunks:
            await self._flush(b"")

    async def write(self, chunk: bytes) -> None:
        await self._flush(self._http.send(h11.Data(chunk)) if chunk and not self._headers_only else b"")

    async def end(self) -> None:
        await self._flush(self._http.send(h11.EndOfMessage()))

    async def _flush(self, more: bytes) -> None:
        data, self._unsent = self._unsent + more, b""
        try:
            if data:
                await self._stream.send_all(data)
        except _BROKEN:
            raise HangUp from None
        self._clock.nudge()
