"""`tell` and `ask` across a link: `expose` an actor at one end, `open_remote` at the other."""

from __future__ import annotations

import itertools
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
import trio

from actors._codec import shared_codec
from actors._errors import ActorCrashed, ActorError, ActorStopped, BadMessage, DeadlineExceeded, LinkClosed
from actors._links import FRAME_BYTES_MAX, Link
from actors._ref import ASK_TIMEOUT_S, Ref
from actors._tasks import open_background

_ERRORS = {error.__name__: error for error in (ActorCrashed, ActorStopped, BadMessage, DeadlineExceeded)}


class _Request(msgspec.Struct, omit_defaults=True):
    message: msgspec.Raw
    id: int | None = None
    """Absent for a `tell`."""


class _Answer(msgspec.Struct, omit_defaults=True):
    id: int
    value: Any = None
    error: tuple[str, str] | None = None


_encode = msgspec.json.Encoder().encode
_decode_request = msgspec.json.Decoder(_Request).decode
_decode_answer = msgspec.json.Decoder(_Answer).decode


async def expose(ref: Ref[Any, Any], link: Link, *, accepts: Any = Any) -> None:
    """Serve the actor until the link closes. Its mailbox's back-pressure reaches the other end.

    `accepts` is the type that JSON messages are read as. A `tell` that the actor refuses closes
    the link, since nobody is waiting to be told why.
    """
    decode = msgspec.json.Decoder(accepts).decode

    async def answer(ask_id: int, message: msgspec.Raw, task_status: trio.TaskStatus[None]) -> None:
        try:
            await ref._wait_for_room()
            task_status.started()
            reply = _Answer(ask_id, await ref.ask(decode(message), timeout_s=math.inf))
        except (ActorError, msgspec.DecodeError) as error:
            kind = type(error) if isinstance(error, ActorError) else BadMessage
            reply = _Answer(ask_id, error=(kind.__name__, str(error)))
        with suppress(LinkClosed):
            await link.send(_encode(reply))

    async with link, open_background() as nursery:
        with suppress(BadMessage, ActorStopped, msgspec.DecodeError):
            async for frame in link:
                request = _decode_request(frame)
                if request.id is None:
                    await ref.tell(decode(request.message))
                else:
                    await nursery.start(answer, request.id, request.message)


class Remote:
    """The address of an actor at the far end of a link. Messages and answers are JSON."""

    def __init__(self, link: Link, returns: Any) -> None:
        self._link = link
        self._replies = shared_codec("json", returns, FRAME_BYTES_MAX)
        self._ids = itertools.count(1)
        self._asks: dict[int, tuple[trio.Event, list[_Answer]]] = {}

    async def tell(self, message: object) -> None:
        """Raises `ActorStopped` once the link has closed."""
        await self._send(_Request(msgspec.Raw(_encode(message))))

    async def ask(self, message: object, *, timeout_s: float = ASK_TIMEOUT_S) -> Any:
        """Raises what `Ref.ask` does. A link that closes before the answer is `ActorCrashed`."""
        ask_id = next(self._ids)
        answered, answers = self._asks[ask_id] = (trio.Event(), [])
        try:
            with trio.move_on_after(timeout_s):
                await self._send(_Request(msgspec.Raw(_encode(message)), ask_id))
                await answered.wait()
        finally:
            del self._asks[ask_id]
        if not answered.is_set():
            raise DeadlineExceeded(f"no answer came within {timeout_s:g} s")
        if not answers:
            raise ActorCrashed("the link closed before the answer came")
        if (error := answers[0].error) is not None:
            raise _ERRORS.get(error[0], ActorCrashed)(error[1])
        return self._replies.copy(answers[0].value)

    async def _send(self, request: _Request) -> None:
        try:
            await self._link.send(_encode(request))
        except LinkClosed as error:
            raise ActorStopped("the link has closed") from error

    async def read_answers(self) -> None:
        """Hand answers to their askers until the link closes."""
        try:
            async for frame in self._link:
                answer = _decode_answer(frame)
                if answer.id in self._asks:
                    answered, answers = self._asks[answer.id]
                    answers.append(answer)
                    answered.set()
        finally:
            for answered, _ in self._asks.values():
                answered.set()
            await self._link.aclose()


@asynccontextmanager
async def open_remote(link: Link, *, returns: Any = Any) -> AsyncIterator[Remote]:
    """Reach the actor that is exposed at the other end. The link is closed with the block."""
    async with open_background() as nursery:
        remote = Remote(link, returns)
        nursery.start_soon(remote.read_answers)
        yield remote
