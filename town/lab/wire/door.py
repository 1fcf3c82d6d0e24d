"""The loopback WebSocket server that guests come in by. Each token admits one connection."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec
import trio
import trio_websocket

from actors import FRAME_BYTES_MAX, Link, LinkClosed, WebSocketLink, open_background
from protocol.lockstep import LOCKSTEP_VERSION, End, Hello

_HELLO_TIMEOUT_S = 10.0
_GOODBYE_TIMEOUT_S = 1.0


class Invitation:
    def __init__(self) -> None:
        self.token = secrets.token_hex(16)
        self.link: Link | None = None
        self.taken = trio.Event()


class Door:
    url: str

    def __init__(self) -> None:
        self._waiting: dict[bytes, Invitation] = {}
        self._links: list[Link] = []

    def invite(self) -> Invitation:
        invitation = Invitation()
        self._waiting[_hashed(invitation.token)] = invitation
        return invitation

    async def say_goodbye(self) -> None:
        """Tell every guest that the run is over, so that it can exit by itself."""
        with trio.move_on_after(_GOODBYE_TIMEOUT_S, shield=True):
            while self._links:
                await _end(self._links.pop(), "the run is over")

    async def _greet(self, request: trio_websocket.WebSocketRequest) -> None:
        # Only a web page sends an origin of its own, and no page is a guest.
        origins = {value.decode("latin-1") for name, value in request.headers if name.lower() == b"origin"}
        if origins - {self.url.replace("ws", "http", 1)}:
            await request.reject(403, body=b"Web pages may not join a run.")
            return
        link = WebSocketLink(await request.accept())
        with suppress(LinkClosed), trio.move_on_after(_HELLO_TIMEOUT_S) as greeting:
            if problem := self._admit(link, await link.receive()):
                await _end(link, problem)
            else:
                greeting.deadline = float("inf")
                await trio.sleep_forever()  # The connection lives as long as this handler.

    def _admit(self, link: Link, frame: bytes) -> str | None:
        try:
            hello = msgspec.json.decode(frame, type=Hello)
        except (ValueError, RecursionError) as error:
            return f"the first frame must be a hello: {error}"
        if hello.version != LOCKSTEP_VERSION:
            return f"this town speaks version {LOCKSTEP_VERSION} of lockstep"
        if (invitation := self._waiting.pop(_hashed(hello.token), None)) is None:
            return "the token is wrong, or already used"
        self._links.append(link)
        invitation.link = link
        invitation.taken.set()
        return None


@asynccontextmanager
async def open_door() -> AsyncIterator[Door]:
    door = Door()
    serve = partial(
        trio_websocket.serve_websocket, max_message_size=FRAME_BYTES_MAX, receive_buffer_size=1 << 16
    )
    async with open_background() as nursery:
        server = await nursery.start(serve, door._greet, "127.0.0.1", 0, None)
        door.url = f"ws://127.0.0.1:{server.port}"
        yield door


def _hashed(token: str) -> bytes:
    """Tokens are looked up by hash, so the time that a look-up takes says nothing of them."""
    return hashlib.sha256(token.encode()).digest()


async def _end(link: Link, reason: str) -> None:
    with suppress(LinkClosed):
        await link.send(msgspec.json.encode(End(reason)))
    await link.aclose()
