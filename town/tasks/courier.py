"""Gathering the calls that many tasks make to one scope, so that they share a message and a write."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from protocol.envelopes import Call, Reply
from protocol.refusals import Refused

_DEADLINE_S = 30.0


class Courier:
    """A call that is posted is sent, even if its poster is cancelled. None may be one that waits."""

    def __init__(self, submit: Callable[[list[Call]], Awaitable[list[Reply]]]) -> None:
        self._submit = submit
        self._calls: list[Call] = []
        self._listeners: list[Callable[[Reply], object]] = []
        self._asleep = trio.lowlevel.ParkingLot()

    def post(self, call: Call, on_reply: Callable[[Reply], object] = lambda _reply: None) -> None:
        """`on_reply` must not raise."""
        self._calls.append(call)
        self._listeners.append(on_reply)
        if self._asleep:
            self._asleep.unpark()

    async def ask(self, call: Call, on_reply: Callable[[Reply], object] | None = None) -> Reply:
        """`on_reply` hears the reply first, and also if this has been cancelled."""
        replies, waiter = list[Reply](), trio.lowlevel.ParkingLot()

        def deliver(reply: Reply) -> None:
            if on_reply:
                on_reply(reply)
            replies.append(reply)
            waiter.unpark()

        self.post(call, deliver)
        await waiter.park()
        return replies[0]

    async def run(self) -> NoReturn:
        while True:
            if not self._calls:
                await self._asleep.park()
            await self.flush()
            await trio.lowlevel.checkpoint()

    async def flush(self) -> None:
        """Send what has been posted. It cannot be cancelled."""
        calls, listeners, self._calls, self._listeners = self._calls, self._listeners, [], []
        if not calls:
            return
        replies, refusal = None, Refused("deadline_exceeded")
        with trio.move_on_after(_DEADLINE_S, shield=True):
            try:
                replies = await self._submit(calls)
            except Refused as error:
                refusal = error
        for listen, reply in zip(
            listeners, replies or [Reply.refusing(it, refusal) for it in calls], strict=True
        ):
            listen(reply)
