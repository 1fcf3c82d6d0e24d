"""A call that the agent is waiting on, and all that a fault can do with its reply."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Protocol

import trio

from town.agents.models.chat import Assistant
from town.surround.faults.action import HangUp
from town.surround.history import BOUNDARY
from town.surround.wires.call import Call
from town.surround.wires.messages import Refusal, Response
from town.surround.wires.models.wire import tokens_said

if TYPE_CHECKING:
    from town.surround.boundary import Boundary

KEPT_BYTES_MAX = 4096
"""Of what a call or a reply says, in the history."""

_LATE_S = 900.0

Upstream = Callable[[], Awaitable[Response]]


class Peer(Protocol):
    """The agent's end of one call. Each method raises `HangUp` if it has gone."""

    async def begin(self, head: Response) -> None:
        """Only the first time counts."""

    async def write(self, chunk: bytes) -> None: ...

    async def end(self) -> None: ...


class OpenCall:
    """See `town.surround.faults.action.Exchange`."""

    def __init__(
        self, boundary: Boundary, call: Call, peer: Peer, upstream: Upstream | None, request: str
    ) -> None:
        self.call, self.request = call, request
        self._boundary, self._peer, self._upstream = boundary, peer, upstream
        self._nonce = boundary.nonces[request]
        self._lifted = boundary.lifted
        self._reply: Response | None = None
        self._intended: Assistant | None = None

    async def take_effect(self) -> Response:
        if self._reply is None:
            if self.call.prompt is not None:
                self._reply = self.saying(self.intended())
            else:
                result = self._boundary.result_of(self.call, self.request)
                self._reply = await self._upstream() if self._upstream else self.call.encode(result)
        return self._reply

    def refusal(self, why: Refusal, message: str) -> Response:
        return self.call.refuse(why, message)

    def own_fault(self, action: str) -> Response:
        return self.call.own_faults[action]()

    def intended(self) -> Assistant:
        assert self.call.prompt is not None
        self._intended = self._intended or self._boundary.model.turn(self.call.prompt, self._nonce)
        return self._intended

    def every_tool(self) -> Assistant:
        assert self.call.prompt is not None
        return self._boundary.model.every_tool(self.call.prompt, self._nonce)

    def saying(self, turn: Assistant) -> Response:
        said = {"text": turn.text[:KEPT_BYTES_MAX], "calls": [call.name for call in turn.calls]}
        detail = {"request": self.request, "tokens": tokens_said(turn)} | said
        self._boundary.history.record("model_answered", detail, BOUNDARY)
        return self.call.encode(turn)

    async def begin(self) -> None:
        if self.call.head is not None:
            await self._peer.begin(self.call.head)

    async def send(self, reply: Response) -> None:
        await self._peer.begin(reply)
        await self._peer.write(b"".join(reply.chunks))
        await self._peer.end()

    async def send_part(self, reply: Response) -> None:
        await self._peer.begin(reply)
        await self._peer.write(b"".join(reply.first_half()))

    async def send_nothing_new(self) -> None:
        assert self._reply is not None
        await self._peer.write(b": keep-alive\n\n" if self._reply.streamed else b" ")

    async def hold(self, seconds: float = math.inf) -> bool:
        await self.begin()
        with self._boundary.clock.alarm(seconds) if seconds < math.inf else nullcontext():
            await self._lifted.wait()
        return not self._lifted.is_set()

    async def until_retried(self) -> None:
        async with trio.open_nursery() as either:

            async def end_when(waiting: Callable[[], Awaitable[object]]) -> None:
                await waiting()
                either.cancel_scope.cancel()

            either.start_soon(end_when, self._boundary.answered[self.call.place].wait)
            with suppress(HangUp):
                await end_when(lambda: self.hold(_LATE_S))

    def lose_services(self, *, for_good: bool) -> None:
        self._boundary.lose_services(for_good=for_good)

    def expire_tokens(self) -> None:
        self._boundary.services.expire_tokens()
