"""What faults do to the agent from the front: see `town.surround.faults.action.Caller`.

Each returns once the agent has done all that it can. So a reply is never held until a timeout fires.
"""

from collections.abc import Awaitable, Callable

import trio

from town.surround.agent import Agent
from town.surround.attempts import Attempt, Attempts, new_nonce
from town.surround.boundary import Boundary
from town.surround.drivers import Conversation, Driver, Message
from town.surround.history import NEXT, REQUESTER

_UNWATCHED_S = 0.2
"""How long the agent is given where Town cannot see whether it is idle."""


class Interference:
    def __init__(self, agent: Agent, boundary: Boundary, attempts: Attempts, opener: Driver) -> None:
        """`opener` is the driver of a conversation's first turn."""
        self.current: Attempt | None = None
        """The caller's latest."""
        self._agent, self._boundary, self._attempts, self._opener = agent, boundary, attempts, opener
        self._errands: list[trio.Event] = []

    async def finish(self) -> None:
        """Wait for whatever was started beside the caller's own attempt."""
        while self._errands:
            await self._errands.pop().wait()

    async def note_progress(self) -> None:
        if self.current is not None:
            await self.current.driver.note_progress()

    async def kill(self) -> bool:
        await self._settle()
        return await self._agent.kill()

    async def terminate(self) -> bool:
        await self._settle()
        return await self._agent.terminate()

    async def resend(self) -> bool:
        if (current := self.current) is None:
            return False
        copy = Attempt(current.request, current.driver, current.message)
        return await self._meanwhile(lambda: self._attempts.make(copy))

    async def overlap(self) -> bool:
        async def converse() -> None:
            self._boundary.nonces[NEXT] = nonce = new_nonce()
            message = Message(history.profile.conversation[0].request, nonce, Conversation(nonce))
            await self._attempts.make(Attempt(NEXT, self._opener, message))
            history.record("request_ended", {"request": NEXT}, REQUESTER)

        history = self._agent.history
        return (
            self.current is not None and NEXT not in self._attempts.counts and await self._meanwhile(converse)
        )

    async def hang_up(self) -> bool:
        await self._settle()
        current = self.current
        if current is None or current.waiting not in self._attempts.waits or current.driver.runs_once:
            return False
        if not await current.driver.resubscribe():
            current.waiting.cancel()
        await self._settle()
        return True

    async def cancel(self) -> bool:
        async def ask(driver: Driver) -> None:
            kind = "cancel_accepted" if await driver.cancel() else "cancel_refused"
            self._agent.history.record(kind, {}, REQUESTER)

        await self._settle()
        if (current := self.current) is None or not current.driver.can_cancel:
            return False
        return await self._meanwhile(lambda: ask(current.driver))

    async def _meanwhile(self, errand: Callable[[], Awaitable[object]]) -> bool:
        async def run() -> None:
            await errand()
            done.set()

        self._errands.append(done := trio.Event())
        self._agent.sandbox.nursery.start_soon(run)
        await self._settle()
        return True

    async def _settle(self) -> None:
        sandbox = self._agent.sandbox
        await sandbox.clock.sleep(0 if sandbox.threads else _UNWATCHED_S)
