"""One try at a request: sending it, waiting on the agent's clock, and recording how it ended."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import trio
from msgspec.structs import replace

from town.surround.agent import Agent
from town.surround.checks.answers import Claim, claim_of
from town.surround.diagnosis import next_step
from town.surround.drivers import Driver, Message
from town.surround.history import REQUESTER, Answer

PATIENCE_S = 15.0
"""How long Town waits for an answer where the time cannot be skipped."""


def new_nonce() -> str:
    return secrets.token_hex(5)


@dataclass(frozen=True)
class Attempt:
    request: str
    driver: Driver
    message: Message
    waiting: trio.CancelScope = field(default_factory=trio.CancelScope)
    """To cancel it is to hang up."""


class Attempts:
    def __init__(self, agent: Agent, busy_s: float) -> None:
        """`busy_s` bounds the real time between its calls, for an agent that never stops computing."""
        self.counts: Counter[str] = Counter()
        self.runaway = ""
        """The place that the agent has called too often, if any."""
        self.waits: set[trio.CancelScope] = set()
        self._agent, self._history, self._clock = agent, agent.history, agent.sandbox.clock
        self._busy_s = busy_s + (self._history.profile.limits.answer_seconds or PATIENCE_S)
        self._computing: set[trio.CancelScope] = set()

    def note_call(self) -> None:
        for scope in self._computing:
            scope.deadline = trio.current_time() + self._busy_s

    def stop_for_runaway(self, place: str) -> None:
        self.runaway = place
        for scope in self.waits:
            scope.cancel()

    @contextmanager
    def waiting(self, scope: trio.CancelScope) -> Iterator[trio.CancelScope]:
        """A wait that a runaway ends too. Yields the scope of its real time."""
        self.waits.add(scope)
        self._computing.add(busy := trio.move_on_after(self._busy_s))
        try:
            with busy, scope:
                yield busy
        finally:
            self.waits.discard(scope)
            self._computing.discard(busy)

    async def make(self, attempt: Attempt) -> tuple[Claim, Answer]:
        history, agent, message = self._history, self._agent, attempt.message
        await agent.wait_until_up()
        self.counts[attempt.request] += 1
        which = {"request": attempt.request, "attempt": self.counts[attempt.request], "nonce": message.nonce}
        history.intend("send_message", message_id=message.id, content=message.request, **which)
        is_private = attempt.driver.has_conversations or attempt.driver.names_callers
        history.record("request_sent", which | {"has_conversations": is_private}, REQUESTER)
        began_at, printed = self._clock.now, agent.output.size
        answer = await self._answer(attempt, partial(history.record, "request_accepted", which, REQUESTER))
        if answer.status == "error" and not answer.fix:
            answer = replace(answer, fix=next_step(agent.tail(printed)) or "")
        waited_s = 0.0 if answer.final else round(self._clock.now - began_at, 3)
        answer = replace(answer, waited_s=waited_s, exception=agent.exception(printed), **which)
        history.record("answer_received", answer, REQUESTER)
        return claim_of(history, history.answers[-1]), answer

    async def _answer(self, attempt: Attempt, accepted: Callable[[], object]) -> Answer:
        limits = self._history.profile.limits
        wait_s, real_s = limits.answer_seconds or limits.horizon_seconds, PATIENCE_S
        self._clock.stir()
        with (
            self._clock.alarm(wait_s, real_s=math.inf if limits.answer_seconds else real_s) as deadline,
            self.waiting(attempt.waiting) as busy,
        ):
            return await attempt.driver.ask(attempt.message, accepted)
        if self.runaway:
            return Answer("runaway", seen=self.runaway)
        if attempt.waiting.cancelled_caught:
            return Answer("lost", seen="nothing, since the caller hung up")
        seen = "it compute without end" if busy.cancelled_caught else ""
        return attempt.driver.at_deadline() or Answer("silence", seen=seen, gave_up=deadline.gave_up)
