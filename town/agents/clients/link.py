"""The client over a link. It batches calls into frames, and after a break it reconnects and resumes."""

from __future__ import annotations

import json
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import msgspec
import trio
from msgspec import Raw

from actors import Link, LinkClosed, open_background, open_websocket_link, pack_frames
from protocol import mailbox as m
from protocol.envelopes import Call, Incoming, decode_incoming, encode
from protocol.operations import Access, Operation, runs
from protocol.refusals import Refused
from town.agents.clients.base import PATIENCE_S, A, Client, Keys, Q, Unreachable, pauses

Dial = Callable[[], AbstractAsyncContextManager[Link]]
OpenClient = Callable[[], AbstractAsyncContextManager[Client]]

_decode_claims = msgspec.json.Decoder(list[m.Claim]).decode
_PING = Call("ping", runs.PING.name)
_ARGS_BYTES_MAX = Link.frame_bytes_max - 1024


@dataclass(slots=True)
class _Batch:
    """Calls that one task waits on together."""

    operation: Operation[Any, Any]
    calls: dict[object, Call]
    replies: dict[object, Incoming] = field(default_factory=dict)
    done: trio.Event = field(default_factory=trio.Event)


class LinkClient(Client):
    """Get one from `connect` or `open_link_client`. Any number of tasks may call at once."""

    def __init__(self, dial: Dial, over_http: OpenClient | None = None) -> None:
        self._dial = dial
        self._over_http = over_http
        self._ids = count(1)
        self._batches: dict[object, _Batch] = {}
        self._unsent: list[Call] = []
        self._to_send = trio.lowlevel.ParkingLot()
        self._greeting: dict[object, Call] = {}
        """The calls that open every new connection: `join`, then `subscribe`."""
        self._heartbeat_s = 10.0
        self._subscribed = False
        self._claims: dict[str, m.Claim] = {}
        self._work = trio.lowlevel.ParkingLot()
        self._ended: Refused | None = None

    async def join(self, request: m.Join) -> m.Joined:
        joined = await self.call(runs.JOIN, request)
        self._greeting["join"] = runs.JOIN.call(request, "join")
        return joined

    async def receive(self, window: int = 1) -> list[m.Claim]:
        """After a reconnection, a claim that is still held is given again, under the same fence."""
        if not self._subscribed:
            self._subscribed = True
            subscribe = runs.SUBSCRIBE.call(m.Subscribe(secrets.token_hex(8), window), "subscribe")
            self._greeting["subscribe"] = subscribe
            self._queue([subscribe])
        while not self._claims:
            if self._ended is not None:
                raise self._ended
            await self._work.park()
        claims, self._claims = self._claims, {}
        return list(claims.values())

    async def call_many(self, operation: Operation[Q, A], requests: Sequence[Q]) -> list[A | Refused]:
        """Send the requests together, in order. Each gets its response or its refusal."""
        outcomes: list[A | Refused] = []
        for reply in await self._send_and_wait(operation, requests):
            try:
                outcomes.append(operation.answer(reply))
            except Refused as refusal:
                outcomes.append(refusal)
        return outcomes

    async def _exchange(self, operation: Operation[Q, A], request: Q) -> A:
        try:
            (reply,) = await self._send_and_wait(operation, [request])
            return operation.answer(reply)
        except Refused as refusal:
            # A transcript may be larger than any frame.
            fits_http = operation.access is Access.KEY and operation.route and operation.repeatable
            if not (refusal.code == "too_large" and fits_http and self._over_http):
                raise
        async with self._over_http() as client:
            return await client.call(operation, request)

    async def _send_and_wait(self, operation: Operation[Q, A], requests: Sequence[Q]) -> list[Incoming]:
        if not requests:
            return []
        encoded = list(map(encode, requests))
        if max(map(len, encoded)) > _ARGS_BYTES_MAX:
            raise operation.too_large()
        name, numbered = operation.name, zip(map(Raw, encoded), self._ids, strict=False)
        batch = _Batch(operation, {key: Call(key, name, args) for args, key in numbered})
        self._batches.update(dict.fromkeys(batch.calls, batch))
        self._queue(batch.calls.values())
        try:
            with trio.move_on_after(operation.deadline_s + PATIENCE_S):
                await batch.done.wait()
        finally:
            for key in () if len(batch.replies) == len(requests) else batch.calls:
                self._batches.pop(key, None)
        if len(batch.replies) < len(requests):
            raise Unreachable(f"the town did not answer {operation.name}.")
        return [batch.replies[key] for key in batch.calls]

    def _queue(self, calls: Iterable[Call]) -> None:
        self._unsent += calls
        self._to_send.unpark()

    async def stay_connected(self, task_status: trio.TaskStatus[None]) -> None:
        waits: Iterator[float] = iter(())
        while True:
            try:
                async with self._dial() as link, open_background() as nursery:
                    task_status.started()
                    task_status, waits = trio.TASK_STATUS_IGNORED, pauses()
                    nursery.start_soon(self._write, link)
                    await self._read(link)
            except* LinkClosed:
                pass
            if not (pause_s := next(waits, 0)):
                raise Unreachable("the town cannot be reached. Check that it is running, and its address.")
            await trio.sleep(pause_s)
            self._prepare_to_resume()

    def _prepare_to_resume(self) -> None:
        self._unsent = list(self._greeting.values())
        for key, batch in self._batches.items():
            if batch.operation.repeatable:
                self._unsent.append(batch.calls[key])
            else:
                batch.done.set()

    async def _write(self, link: Link) -> None:
        while True:
            if not self._unsent:
                with trio.move_on_after(self._heartbeat_s) as quiet:
                    await self._to_send.park()
                if quiet.cancelled_caught:
                    self._unsent.append(_PING)
            envelopes, self._unsent = self._unsent, []
            for frame in pack_frames(envelopes, link.frame_bytes_max):
                await link.send(frame)

    async def _read(self, link: Link) -> None:
        """Returns when the town has been silent for too long, or has lost its store."""
        with trio.CancelScope() as silence:
            while True:
                silence.relative_deadline = self._heartbeat_s + PATIENCE_S
                for incoming in decode_incoming(await link.receive()):
                    if batch := self._batches.pop(incoming.id, None):
                        batch.replies[incoming.id] = incoming
                        if len(batch.replies) == len(batch.calls):
                            batch.done.set()
                    elif incoming.push == "work":
                        self._claims |= {claim.fence: claim for claim in _decode_claims(incoming.claims)}
                        self._work.unpark_all()
                    elif incoming.id in self._greeting and not self._note_greeting(incoming):
                        return

    def _note_greeting(self, reply: Incoming) -> bool:
        """False if a new connection may do better."""
        if reply.error is not None:
            refusal = Refused.from_error(reply.error)
            if refusal.kind.status >= 500:
                return False
            self._ended = self._ended or refusal
            self._work.unpark_all()
        elif reply.id == "subscribe":
            self._heartbeat_s = runs.SUBSCRIBE.answer(reply).heartbeat_s
            self._queue([])
        return True


@asynccontextmanager
async def open_link_client(dial: Dial, over_http: OpenClient | None = None) -> AsyncIterator[LinkClient]:
    """Raises `Unreachable` if the first dial fails, or if the town later stays away."""
    client = LinkClient(dial, over_http)
    async with open_background() as nursery:
        await nursery.start(client.stay_connected)
        yield client


@asynccontextmanager
async def dial_websocket(url: str, keys: Keys) -> AsyncIterator[Link]:
    """Raises `Refused` for a key that is wrong, revoked or over its quota: dialling again would not help."""
    from trio_websocket import ConnectionRejected

    address = url.replace("http", "ws", 1) + (f"/runs/{keys.run_id}/ws" if keys.run_id else "/ws")
    try:
        async with open_websocket_link(address, headers=list(keys.headers().items())) as link:
            yield link
    except LinkClosed as error:
        rejection = error.__cause__
        if not isinstance(rejection, ConnectionRejected):
            raise
        if rejection.status_code < 500 and (code := dict(rejection.headers).get(b"x-town-error")):
            raise Refused.from_detail(code.decode(), json.loads(rejection.body or b"")["detail"]) from None
        raise LinkClosed from None
