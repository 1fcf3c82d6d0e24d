"""One client on a link: its calls in order, pushed work, and heartbeats. Memory and WebSockets share it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import TypeVar

import msgspec
import trio
from msgspec import Raw

from actors import Link, LinkClosed, open_background, pack_frames
from protocol import mailbox as m
from protocol.envelopes import Call, Push, Reply, encode, read_calls
from protocol.operations import runs
from protocol.refusals import Refused
from town.base.text import unknown
from town.coordinator.runs import internal
from town.service.dispatcher import Caller, Dispatcher, HangUp

T = TypeVar("T")
Flush = Callable[[], Awaitable[None]]

HEARTBEAT_S = 10.0
SILENCE_S_MAX = 60.0
"""A client that sends nothing, or reads nothing, for this long is dropped."""
WAITING_CALLS_MAX = 1024

_FRAMES_QUEUED = 16
_OVERLAPPING_AT_ONCE = 256
_RESULT_BYTES_MAX = Link.frame_bytes_max - 1024
_decode_claims = msgspec.json.Decoder(list[Raw]).decode


async def serve_link(
    link: Link,
    dispatcher: Dispatcher,
    caller: Caller,
    *,
    heartbeat_s: float = HEARTBEAT_S,
    hang_up: Callable[[], object] = lambda: None,
    beside: Callable[[Flush], Awaitable[None]] | None = None,
) -> None:
    """Serve a client until it goes. `hang_up` must free a send that cannot be cancelled.

    `beside` runs meanwhile. It is given a function that waits until every queued reply has been sent.
    """
    await _Connection(link, dispatcher, caller, heartbeat_s, hang_up).serve(beside)


class _Connection:
    def __init__(
        self,
        link: Link,
        dispatcher: Dispatcher,
        caller: Caller,
        heartbeat_s: float,
        hang_up: Callable[[], object],
    ) -> None:
        self._link = link
        self._dispatcher = dispatcher
        self._caller = caller
        self._heartbeat = m.Heartbeat(heartbeat_s)
        self._hang_up = hang_up
        # Both queues are short. A client that does not read stops being read, and holds up only itself.
        self._received, self._to_answer = trio.open_memory_channel[list[Call]](_FRAMES_QUEUED)
        self._outbox, self._to_write = trio.open_memory_channel[list[Reply] | list[Push]](_FRAMES_QUEUED)
        self._waiting_calls = trio.Semaphore(WAITING_CALLS_MAX)
        self._subscription: trio.CancelScope | None = None
        self._silence = trio.CancelScope()
        exposed = {name: row for name, row in dispatcher.operations.items() if row.websocket}
        self._waits = {name for name, row in exposed.items() if row.waits}
        self._overlapping = {name for name, row in exposed.items() if row.overlaps}
        self._batched = exposed.keys() - self._waits - {runs.JOIN.name}
        self._own = {
            runs.JOIN.name: self._join,
            runs.SUBSCRIBE.name: self._subscribe,
            runs.PING.name: self._ping,
        }

    async def serve(self, beside: Callable[[Flush], Awaitable[None]] | None) -> None:
        self._heard()
        try:
            async with open_background() as self._tasks:
                for task in (self._answer_calls, self._write_frames, self._drop_if_silent):
                    self._tasks.start_soon(task)
                if beside is not None:
                    self._tasks.start_soon(beside, self._flush)
                await self._read_frames()
        except* LinkClosed:
            pass
        except* HangUp:
            self._hang_up()

    async def _flush(self) -> None:
        while not self._to_write.statistics().tasks_waiting_receive:  # noqa: ASYNC110 - once, at shutdown
            await trio.sleep(0.01)

    def _heard(self) -> None:
        self._silence.deadline = trio.current_time() + max(SILENCE_S_MAX, 3 * self._heartbeat.heartbeat_s)

    async def _drop_if_silent(self) -> None:
        with self._silence:
            await trio.sleep_forever()
        self._hang_up()
        raise LinkClosed

    async def _read_frames(self) -> None:
        async for frame in self._link:
            self._heard()
            try:
                await _put(self._received, read_calls(frame))
            except Refused as refusal:
                await self._outbox.send([Reply(None, error=refusal.error())])

    async def _write_frames(self) -> None:
        async for first in self._to_write:
            envelopes = list(chain.from_iterable(_and_the_rest(first, self._to_write)))
            for frame in pack_frames(envelopes, self._link.frame_bytes_max):
                await self._link.send(frame)

    async def _answer_calls(self) -> None:
        async for first in self._to_answer:
            # Frames that came while the last batch was being written share the next write.
            calls = list(chain.from_iterable(_and_the_rest(first, self._to_answer)))
            for batched, neighbours in groupby(calls, lambda call: call.op in self._batched):
                if batched:
                    await self._reply(await self._dispatcher.dispatch(self._caller, list(neighbours)))
                else:
                    await self._answer_apart(neighbours)

    async def _answer_apart(self, calls: Iterator[Call]) -> None:
        for overlap, neighbours in groupby(calls, lambda call: call.op in self._overlapping):
            if overlap:
                while batch := list(islice(neighbours, _OVERLAPPING_AT_ONCE)):
                    await self._start_overlapping(batch)
            else:
                for call in neighbours:
                    await self._answer_alone(call)

    async def _start_overlapping(self, calls: list[Call]) -> None:
        for _ in calls:
            try:
                self._waiting_calls.acquire_nowait()
            except trio.WouldBlock:
                await self._waiting_calls.acquire()
        caller = replace(self._caller, reply_early=self._reply)
        self._tasks.start_soon(self._answer_later, caller, calls)

    async def _answer_alone(self, call: Call) -> None:
        if call.op in self._waits:
            await self._waiting_calls.acquire()
            self._tasks.start_soon(self._answer_later, self._caller, [call])
            return
        try:
            if call.op not in self._own:
                names = {*self._batched, *self._waits, *self._own}
                raise Refused("unknown_operation", unknown("operation", call.op, names))
            await self._own[call.op](call)
        except Refused as refusal:
            await self._outbox.send([Reply.refusing(call, refusal)])

    async def _answer_later(self, caller: Caller, calls: list[Call]) -> None:
        await self._reply(await self._dispatcher.dispatch(caller, calls))
        for _ in calls:
            self._waiting_calls.release()

    async def _reply(self, replies: list[Reply]) -> None:
        if replies:
            await _put(
                self._outbox, [it if len(it.result) < _RESULT_BYTES_MAX else _too_large(it) for it in replies]
            )

    async def _join(self, call: Call) -> None:
        (reply,) = await self._dispatcher.dispatch(self._caller, [call])
        self._caller = replace(self._caller, session=runs.JOIN.answer(reply).session)
        await self._outbox.send([reply])

    async def _ping(self, call: Call) -> None:
        if self._subscription is not None:
            await self._dispatcher.dispatch(self._caller, [Call(0, internal.ROUSE.name)])
        await self._outbox.send([Reply.of(call, self._heartbeat)])

    async def _subscribe(self, call: Call) -> None:
        request = runs.SUBSCRIBE.read(call)
        if self._subscription is not None:
            self._subscription.cancel()
        pull = internal.Pull(request.consumer, request.window)
        held = _decode_claims(await self._pull(msgspec.structs.replace(pull, resume=True)))
        await self._outbox.send([Reply.of(call, self._heartbeat)])
        await self._outbox.send([Push("work", Raw(encode([claim]))) for claim in held])
        self._subscription = trio.CancelScope()
        self._tasks.start_soon(self._push_work, call, pull, self._subscription)

    async def _push_work(self, subscribe: Call, pull: internal.Pull, subscription: trio.CancelScope) -> None:
        with subscription:
            try:
                while True:
                    await _put(self._outbox, [Push("work", await self._pull(pull))])
            except Refused as refusal:
                # A second reply to `subscribe` says why it ended.
                await self._outbox.send([Reply.refusing(subscribe, refusal)])

    async def _pull(self, pull: internal.Pull) -> Raw:
        (reply,) = await self._dispatcher.dispatch(self._caller, [internal.PULL.call(pull)])
        if reply.error is not None:
            raise Refused.from_error(reply.error)
        return reply.result


def _too_large(reply: Reply) -> Reply:
    return Reply(
        reply.id, error=Refused("too_large", "The answer does not fit in a frame. Ask over HTTP.").error()
    )


async def _put(channel: trio.MemorySendChannel[T], item: T) -> None:
    """Send with no pass through the scheduler, unless the channel is full."""
    try:
        channel.send_nowait(item)
    except trio.WouldBlock:
        await channel.send(item)


def _and_the_rest(first: T, channel: trio.MemoryReceiveChannel[T]) -> Iterator[T]:
    yield first
    with suppress(trio.WouldBlock):
        while True:
            yield channel.receive_nowait()
