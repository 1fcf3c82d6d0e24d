"""`tell` and `ask` across a link: `expose` an actor at one end, `open_remote` at the other.

Each frame is a JSON array of requests, or of answers. A request with no message asks for a receipt: its
answer says that every `tell` before it is in the mailbox, or has been refused.
"""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Any

import msgspec
import trio
from msgspec import Raw

from actors._alarms import Alarms
from actors._codec import shared_codec
from actors._errors import (
    ActorCrashed,
    ActorError,
    ActorStopped,
    BadMessage,
    DeadlineExceeded,
)
from actors._letter import Letter
from actors._links import FRAME_BYTES_MAX, Link
from actors._outbox import Outbox
from actors._ref import ASK_TIMEOUT_S, Ref, logger
from actors._tasks import open_background

# A peer that asks and never reads is not listened to past this many open asks.
_OPEN_ASKS_MAX = 1024
_ERRORS = {error.__name__: error for error in (ActorCrashed, ActorStopped, BadMessage, DeadlineExceeded)}


class _Request(msgspec.Struct, omit_defaults=True):
    message: Any
    id: int | None = None
    """Absent for a `tell`."""


class _UnreadRequest(_Request):
    message: Raw = Raw()


class _Answer(msgspec.Struct, omit_defaults=True):
    id: int | None
    """None for the refusal of a `tell`."""
    value: Any
    error: tuple[str, str] | None = None


class _UnreadAnswer(_Answer):
    value: Raw


_decode_request = msgspec.json.Decoder(_UnreadRequest).decode
_decode_requests = msgspec.json.Decoder(list[_UnreadRequest]).decode
_decode_answers = msgspec.json.Decoder(list[_UnreadAnswer]).decode
_UNREADABLE = (ValueError, RecursionError)


async def expose(ref: Ref[Any, Any], link: Link) -> None:
    """Serve the actor until the link closes. Messages keep their order, and back-pressure is passed on.

    A `tell` to an actor that has stopped closes the link, so that the sender's next call fails.
    """
    from_json = shared_codec("json", ref._messages.expected, FRAME_BYTES_MAX).copy
    outbox, open_asks = Outbox(link), trio.Semaphore(_OPEN_ASKS_MAX)

    def refuse(ask_id: int | None, error: ActorError) -> None:
        outbox.put(_Answer(ask_id, None, (type(error).__name__, str(error)[:1000])))

    def answer(ask_id: int, letter: Letter[Any, Any]) -> None:
        open_asks.release()
        try:
            outbox.put(_Answer(ask_id, letter.outcome()))
        except ActorError as error:
            refuse(ask_id, error)

    async def ask(ask_id: int, message: Raw) -> None:
        await outbox.wait_for_room()
        if open_asks.value:
            open_asks.acquire_nowait()
        else:
            await open_asks.acquire()
        try:
            await ref._post(from_json(message), partial(answer, ask_id))
        except ActorError as error:
            open_asks.release()
            refuse(ask_id, error)

    async with link, open_background() as nursery:
        nursery.start_soon(outbox.write)
        with closing(outbox), suppress(ActorStopped, *_UNREADABLE):
            async for frame in link:
                for request in _decode_requests(frame):
                    if request.id is None:
                        try:
                            await ref.tell(from_json(request.message))
                        except BadMessage as error:
                            await outbox.wait_for_room()
                            refuse(None, error)
                    elif request.message:
                        await ask(request.id, request.message)
                    else:
                        await outbox.wait_for_room()
                        outbox.put(_Answer(request.id, None))


class Remote:
    """The address of an actor at the far end of a link. Messages and answers are JSON."""

    def __init__(self, link: Link, returns: Any) -> None:
        self._link = link
        self._replies = shared_codec("json", returns, FRAME_BYTES_MAX)
        self._ids = itertools.count(1)
        self._asks: dict[int, Letter[None, Any]] = {}
        self._outbox = Outbox(link)
        self._alarms = Alarms()
        self._told = self._arrived = self._refused = 0
        self._first_refusal = ""

    async def tell(self, message: object) -> None:
        """Raises `BadMessage` if it cannot be encoded, or `ActorStopped` once the link has closed.

        Only the far end knows the actor's type, so its refusal is raised when the block ends.
        """
        await self._outbox.wait_for_room()
        self._send(_Request(message))
        self._told += 1

    async def ask(self, message: object, *, timeout_s: float = ASK_TIMEOUT_S) -> Any:
        """Raises what `Ref.ask` does. A link that closes before the answer is `ActorCrashed`."""
        if not timeout_s >= 0:
            raise ValueError("timeout_s must not be negative")
        due, ask_id = trio.current_time() + timeout_s, next(self._ids)
        if self._outbox.is_full:
            with trio.move_on_at(due) as waiting:
                await self._outbox.wait_for_room()
            if waiting.cancelled_caught:
                raise _no_answer(timeout_s)
        self._send(_Request(message, ask_id))
        letter = self._asks[ask_id] = Letter(None, self._replies, awaited=True)
        alarm = self._alarms.set(due, lambda: letter.fail(_no_answer(timeout_s)))
        told = self._told
        try:
            answer = await letter.wait()
        finally:
            self._alarms.clear(alarm)
            del self._asks[ask_id]
        if told > self._arrived:  # Order is kept, so an answer is a receipt too.
            self._arrived = told
        return answer

    async def _finish(self, timeout_s: float) -> None:
        """A frame that is written may still be lost with the link, so only the far end's word counts."""
        if self._arrived < self._told:
            try:
                await self._wait_for_receipt(timeout_s)
            except ActorError as error:
                unsent = sum(_decode_request(it).id is None for it in self._outbox.unwritten)
                in_doubt = self._told - self._arrived - unsent
                raise type(error)(
                    f"{error}; of {self._told} tells, {unsent} were not sent and {in_doubt} more may be lost"
                ) from None
        if self._refused:
            raise BadMessage(
                f"the actor refused {self._refused} of {self._told} tells: {self._first_refusal}"
            )

    async def _wait_for_receipt(self, timeout_s: float) -> None:
        self._send(_Request(msgspec.UNSET, ask_id := next(self._ids)))
        self._outbox.close()
        letter = self._asks[ask_id] = Letter(None, shared_codec("json", None, FRAME_BYTES_MAX), awaited=True)
        with trio.move_on_after(timeout_s) as waiting:
            await letter.wait()
        if waiting.cancelled_caught:
            raise _no_answer(timeout_s)

    def _send(self, request: _Request) -> None:
        if self._outbox.closed:
            raise ActorStopped("the link has closed")
        self._outbox.put(request)

    async def _read(self) -> None:
        try:
            with suppress(*_UNREADABLE):
                async for frame in self._link:
                    for answer in _decode_answers(frame):
                        self._settle(answer)
        finally:
            self._outbox.close()
            for letter in self._asks.values():
                letter.fail(ActorCrashed("the link closed before the answer came"))

    def _settle(self, answer: _Answer) -> None:
        if answer.id is None:
            if answer.error and not self._refused:
                self._first_refusal = answer.error[1]
                # The block may last long, or end by an error of its own.
                logger.warning("a remote actor refused a tell: %s", self._first_refusal)
            self._refused += 1
            return
        if (letter := self._asks.get(answer.id)) is None:
            return
        if answer.error is not None:
            letter.fail(_ERRORS.get(answer.error[0], ActorCrashed)(answer.error[1]))
            return
        try:
            letter.reply(answer.value)
        except BadMessage as error:
            letter.fail(error)


def _no_answer(timeout_s: float) -> DeadlineExceeded:
    return DeadlineExceeded(f"no answer came within {timeout_s:g} s")


@asynccontextmanager
async def open_remote(
    link: Link, *, returns: Any = Any, flush_s: float = ASK_TIMEOUT_S
) -> AsyncIterator[Remote]:
    """Reach the actor that is exposed at the other end. The link is closed with the block.

    A normal end waits until every `tell` is in the mailbox. It raises `DeadlineExceeded` after `flush_s`,
    `ActorStopped` or `ActorCrashed` if the link closes first, and `BadMessage` if the actor refused any.
    An error or a cancellation waits for nothing.
    """
    async with link, open_background() as nursery:
        remote = Remote(link, returns)
        nursery.start_soon(remote._read)
        nursery.start_soon(remote._outbox.write)
        nursery.start_soon(remote._alarms.ring)
        yield remote
        await remote._finish(flush_s)
