"""`tell` and `ask` across a link: `expose` an actor at one end, `open_remote` at the other."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
import trio
from msgspec import Raw

from actors._codec import shared_codec
from actors._errors import (
    ActorCrashed,
    ActorError,
    ActorStopped,
    BadMessage,
    DeadlineExceeded,
    FrameTooLarge,
    LinkClosed,
)
from actors._letter import Letter
from actors._links import FRAME_BYTES_MAX, Link
from actors._ref import ASK_TIMEOUT_S, Ref
from actors._tasks import open_background

# A peer that asks and never reads is not listened to past this many open asks.
_OPEN_ASKS_MAX = 1024
_FLUSH_TIMEOUT_S = 5.0
_ERRORS = {error.__name__: error for error in (ActorCrashed, ActorStopped, BadMessage, DeadlineExceeded)}


class _Request(msgspec.Struct, omit_defaults=True):
    message: Any
    id: int | None = None
    """Absent for a `tell`."""


class _UnreadRequest(_Request):
    message: Raw


class _Answer(msgspec.Struct, omit_defaults=True):
    id: int
    value: Raw = Raw(b"null")
    error: tuple[str, str] | None = None


_encode = msgspec.json.Encoder().encode
_decode_request = msgspec.json.Decoder(_UnreadRequest).decode
_decode_answer = msgspec.json.Decoder(_Answer).decode
_UNREADABLE = (ValueError, RecursionError)


async def expose(ref: Ref[Any, Any], link: Link) -> None:
    """Serve the actor until the link closes. Messages keep their order, and back-pressure is passed on.

    A `tell` that the actor refuses closes the link, since nobody is waiting to be told why.
    """
    from_json = shared_codec("json", ref._messages.expected, FRAME_BYTES_MAX).copy
    open_asks = trio.Semaphore(_OPEN_ASKS_MAX)

    async def answer(ask_id: int, letter: Letter[Any, Any]) -> None:
        try:
            await link.send(_encode(_Answer(ask_id, Raw(_encode(await ref._collect(letter))))))
        except ActorError as error:
            await _refuse(link, ask_id, error)
        open_asks.release()

    async with link, open_background() as nursery:
        with suppress(BadMessage, ActorStopped, *_UNREADABLE):
            async for frame in link:
                request = _decode_request(frame)
                if request.id is None:
                    await ref.tell(from_json(request.message))
                    continue
                await open_asks.acquire()
                try:
                    nursery.start_soon(answer, request.id, await ref._post(from_json(request.message)))
                except ActorError as error:
                    open_asks.release()
                    await _refuse(link, request.id, error)


async def _refuse(link: Link, ask_id: int, error: ActorError) -> None:
    kind = BadMessage if isinstance(error, FrameTooLarge) else type(error)
    with suppress(LinkClosed):
        await link.send(_encode(_Answer(ask_id, error=(kind.__name__, str(error)[:1000]))))


class Remote:
    """The address of an actor at the far end of a link. Messages and answers are JSON."""

    def __init__(self, link: Link, returns: Any) -> None:
        self._link = link
        self._replies = shared_codec("json", returns, FRAME_BYTES_MAX)
        self._ids = itertools.count(1)
        self._asks: dict[int, Letter[None, Any]] = {}
        # One task writes, so a sender that gives up never leaves half a frame on the link.
        self._outbox, self._unsent = trio.open_memory_channel[bytes](0)
        self._flushed = trio.Event()

    async def tell(self, message: object) -> None:
        """Raises `BadMessage`, or `ActorStopped` once the link has closed."""
        await self._send(_Request(message))

    async def ask(self, message: object, *, timeout_s: float = ASK_TIMEOUT_S) -> Any:
        """Raises what `Ref.ask` does. A link that closes before the answer is `ActorCrashed`."""
        ask_id = next(self._ids)
        letter = self._asks[ask_id] = Letter(None, self._replies, awaited=True)
        try:
            with trio.move_on_after(timeout_s):
                await self._send(_Request(message, ask_id))
                return await letter.wait()
        finally:
            del self._asks[ask_id]
        raise DeadlineExceeded(f"no answer came within {timeout_s:g} s")

    async def _send(self, request: _Request) -> None:
        try:
            frame = _encode(request)
        except (TypeError, *_UNREADABLE) as error:
            raise BadMessage(str(error)) from error
        if len(frame) > self._link.frame_bytes_max:
            raise BadMessage(f"the message has {len(frame)} bytes; the limit is {self._link.frame_bytes_max}")
        try:
            await self._outbox.send(frame)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise ActorStopped("the link has closed") from None

    async def _write(self) -> None:
        with self._unsent, suppress(LinkClosed, trio.ClosedResourceError):
            async for frame in self._unsent:
                await self._link.send(frame)
        self._flushed.set()

    async def _read(self) -> None:
        try:
            with suppress(*_UNREADABLE):
                async for frame in self._link:
                    self._settle(_decode_answer(frame))
        finally:
            self._unsent.close()
            for letter in self._asks.values():
                letter.fail(ActorCrashed("the link closed before the answer came"))

    def _settle(self, answer: _Answer) -> None:
        if (letter := self._asks.get(answer.id)) is None:
            return
        if answer.error is not None:
            letter.fail(_ERRORS.get(answer.error[0], ActorCrashed)(answer.error[1]))
            return
        try:
            letter.reply(answer.value)
        except BadMessage as error:
            letter.fail(error)


@asynccontextmanager
async def open_remote(link: Link, *, returns: Any = Any) -> AsyncIterator[Remote]:
    """Reach the actor that is exposed at the other end. The link is closed with the block."""
    async with link, open_background() as nursery:
        remote = Remote(link, returns)
        nursery.start_soon(remote._read)
        nursery.start_soon(remote._write)
        yield remote
        remote._outbox.close()
        with trio.move_on_after(_FLUSH_TIMEOUT_S):
            await remote._flushed.wait()
