"""Town as the agent's caller: it asks, asks again after an error as real callers do, and interferes."""

import math
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
import trio

from town.surround.agent import Agent
from town.surround.boundary import Boundary
from town.surround.checks.answers import DONE, Claim, claim_of
from town.surround.diagnosis import next_step
from town.surround.drivers import Conversation, Driver, Message
from town.surround.history import AGAIN, FIRST, NEXT, REQUESTER, Answer
from town.surround.observer import Observer

PATIENCE_S = 15.0
"""How long Town waits for an answer where the time cannot be skipped."""
WATCH_S = 1.5
"""How long it then watches for late calls."""

_PAUSES_S = (0.0, 1.0, 600.0)
"""Before each further try. The last outlasts a circuit breaker."""
_BETWEEN_S = 1.0
_WATCH_TICKS = 20
_ERRAND_S = 0.2


def new_nonce() -> str:
    return secrets.token_hex(5)


@dataclass
class _Asking:
    request: str
    driver: Driver
    message: Message
    hang_up: trio.CancelScope


class Caller:
    def __init__(
        self, agent: Agent, boundary: Boundary, drivers: list[Driver], observer: Observer, busy_s: float
    ) -> None:
        """There is a driver for each turn. `busy_s` bounds the real time of one try."""
        self.on_step: Callable[[], object] = bool
        self.housekeeping: set[str] = set()
        """The timers that were still running when the watch ended."""
        self._agent, self._boundary, self._drivers, self._observer = agent, boundary, drivers, observer
        self._history, self._clock, self._profile = boundary.history, boundary.clock, boundary.history.profile
        self._busy_s = busy_s
        self._attempts: Counter[str] = Counter()
        self._asking: _Asking | None = None
        self._errands: list[trio.Event] = []
        self._waits: set[trio.CancelScope] = set()
        self._runaway = ""
        boundary.caller, boundary.on_runaway, boundary.before_fault = (
            self,
            self._on_runaway,
            self._note_progress,
        )
        agent.on_start_refused = boundary.lift

    async def run(self, nonce: str, *, tells_requests_apart: bool) -> None:
        """The later requests show recovery and leaks, and are made only if each can have its own nonce."""
        main = self._drivers[0]
        await main.start()
        await self._agent.wait_until_up()
        self._boundary.lift()
        self._clock.housekeeping |= self._clock.pending
        self.on_step()
        conversation = Conversation(nonce)
        last = FIRST, nonce
        if await self._converse(FIRST, conversation) == "silence":
            return
        self._boundary.schedule.disarm()
        if tells_requests_apart and main.has_conversations and self._can_ask_again():
            last = AGAIN, new_nonce()
            if (
                await self._ask(AGAIN, main, Message(self._profile.request, last[1], conversation))
                == "silence"
            ):
                return
        if tells_requests_apart and NEXT not in self._attempts and await self._may_differ(main):
            last = NEXT, new_nonce()
            if await self._converse(NEXT, Conversation(last[1])) == "silence":
                return
        await self._watch(*last)

    def _can_ask_again(self) -> bool:
        answer = self._history.attempts(FIRST)[-1].answer
        return not self._profile.turns and answer.status not in ("paused", "canceled")

    async def _may_differ(self, main: Driver) -> bool:
        """A command that leaves nothing behind would only repeat its clean run."""
        return not (main.runs_once and self._history.reference) or bool(
            await self._agent.sandbox.changed_files()
        )

    async def _converse(self, name: str, conversation: Conversation) -> Claim:
        for number, (turn, driver) in enumerate(
            zip(self._profile.conversation, self._drivers, strict=True), 1
        ):
            request = name if number == 1 else f"{name}.{number}"
            if (
                claim := await self._ask(
                    request, driver, Message(turn.request, conversation.id, conversation)
                )
            ) not in DONE:
                break
        return claim

    async def _ask(self, request: str, driver: Driver, message: Message) -> Claim:
        self._boundary.begin(request, message.nonce)
        await self._observer.look(request, message.nonce)
        limit_s = self._profile.limits.recovery_seconds
        pauses, fired = iter(_PAUSES_S if limit_s is None else (0.0, limit_s / 4, limit_s * 3 / 4)), 0
        while True:
            claim, answer = await self._attempt(request, driver, message)
            while self._errands:
                await self._errands.pop().wait()
            await self._observer.look(request, message.nonce)
            is_over = answer.final or answer.status == "canceled" or self._history.first("cancel_accepted")
            if claim != "error" or not self._history.fired or (is_over and request.startswith(FIRST)):
                break
            if len(self._history.fired) == fired and (pause_s := next(pauses, None)) is not None:
                await self._clock.sleep(pause_s, real_s=min(pause_s, limit_s or 0.5))
            elif len(self._history.fired) == fired:
                break
            fired = len(self._history.fired)
            self._boundary.begin(request, message.nonce)
            # After an error, the same message id would rightly get the same error again.
            message = (
                message
                if answer.status == "lost"
                else Message(message.content, message.nonce, message.conversation)
            )
        if claim in DONE and request.startswith(FIRST):
            await self._between_requests()
        if claim != "silence":
            await self._clock.sleep(_BETWEEN_S, real_s=0.05)
            await self._observer.look(request, message.nonce)
        self._history.record("request_ended", {"request": request}, REQUESTER)
        self.on_step()
        return claim

    async def _between_requests(self) -> None:
        for fault in self._boundary.schedule.due("", self._boundary.schedule.count("")):
            self._boundary.model.is_troubled = True
            if fault.kind.interfere is None:
                self._boundary.lose_services(for_good=False)
            elif not await fault.kind.interfere(self):
                self._boundary.schedule.note_impossible(fault)
            while self._errands:
                await self._errands.pop().wait()

    async def _attempt(
        self, request: str, driver: Driver, message: Message, *, is_copy: bool = False
    ) -> tuple[Claim, Answer]:
        await self._agent.wait_until_up()
        self._attempts[request] += 1
        which = {"request": request, "attempt": self._attempts[request], "nonce": message.nonce}
        asking = _Asking(request, driver, message, trio.CancelScope())
        if not is_copy:
            self._asking = asking
        self._history.intend("send_message", message_id=message.id, content=message.request, **which)
        self._history.record(
            "request_sent", which | {"has_conversations": self._drivers[0].has_conversations}, REQUESTER
        )
        began_at, printed = self._clock.now, self._agent.output.size
        answer = await self._answer(
            asking, lambda: self._history.record("request_accepted", which, REQUESTER)
        )
        waited_s = 0.0 if answer.final else round(self._clock.now - began_at, 3)
        if answer.status == "error" and not answer.fix:
            answer = msgspec.structs.replace(answer, fix=next_step(self._agent.tail(printed)) or "")
        answer = msgspec.structs.replace(
            answer, waited_s=waited_s, exception=self._agent.exception(printed), **which
        )
        self._history.record("answer_received", answer, REQUESTER)
        answered = self._history.answers[-1]
        if not is_copy and answer.status != "lost":
            self._boundary.lift()
        elif not is_copy:
            self._boundary.schedule.lift()
            self._boundary.services_up = True
        return claim_of(self._history, answered), answer

    async def _answer(self, asking: _Asking, accepted: Callable[[], object]) -> Answer:
        limits = self._profile.limits
        self._clock.stir()
        wait_s = limits.answer_seconds or limits.horizon_seconds
        with (
            trio.move_on_after(self._busy_s + (limits.answer_seconds or PATIENCE_S)) as busy,
            self._clock.alarm(wait_s, real_s=math.inf if limits.answer_seconds else PATIENCE_S) as deadline,
            asking.hang_up,
        ):
            self._waits.add(asking.hang_up)
            try:
                return await asking.driver.ask(asking.message, accepted)
            finally:
                self._waits.discard(asking.hang_up)
        if self._runaway:
            return Answer("runaway", seen=self._runaway)
        if asking.hang_up.cancelled_caught:
            return Answer("lost", seen="nothing, since the caller hung up")
        seen = "it compute without end" if busy.cancelled_caught else ""
        return asking.driver.at_deadline() or Answer("silence", seen=seen, gave_up=deadline.gave_up)

    async def _watch(self, request: str, nonce: str) -> None:
        """Until the agent is quiet and has no timer pending, or up to the horizon."""
        clock, began_at = self._clock, self._clock.now
        clock.ticks_max = _WATCH_TICKS
        self._history.record("watch_began", {})
        with trio.move_on_after(self._busy_s) as scope:
            self._waits.add(scope)
            while (left_s := began_at + self._profile.limits.horizon_seconds - clock.now) > 1e-6:
                calls = len(self._history.events)
                await clock.sleep(left_s, real_s=WATCH_S)
                if len(self._history.events) == calls:
                    break
        self.housekeeping = clock.pending
        await self._observer.look(request, nonce)
        self._history.record(
            "watch_ended", {"seconds": round(clock.now - began_at, 1), "runaway": self._runaway}
        )

    def _on_runaway(self, place: str) -> None:
        self._runaway = place
        for scope in self._waits:
            scope.cancel()

    async def _note_progress(self) -> None:
        if self._asking is not None:
            await self._asking.driver.note_progress()

    # What faults do through `town.surround.faults.action.Caller`.

    async def kill(self) -> bool:
        await self._settle()
        return await self._agent.kill()

    async def terminate(self) -> bool:
        await self._settle()
        return await self._agent.terminate()

    async def resend(self) -> bool:
        if (asking := self._asking) is None:
            return False
        return await self._meanwhile(
            lambda: self._attempt(asking.request, asking.driver, asking.message, is_copy=True)
        )

    async def overlap(self) -> bool:
        async def converse() -> None:
            nonce = new_nonce()
            self._boundary.nonces[NEXT] = nonce
            await self._attempt(
                NEXT,
                self._drivers[0],
                Message(self._profile.conversation[0].request, nonce, Conversation(nonce)),
                is_copy=True,
            )
            self._history.record("request_ended", {"request": NEXT}, REQUESTER)

        return self._asking is not None and NEXT not in self._attempts and await self._meanwhile(converse)

    async def hang_up(self) -> bool:
        await self._settle()
        if (asking := self._asking) is None or asking.hang_up not in self._waits or asking.driver.runs_once:
            return False
        if not await asking.driver.resubscribe():
            asking.hang_up.cancel()
        await self._settle()
        return True

    async def cancel(self) -> bool:
        async def ask(driver: Driver) -> None:
            self._history.record(
                "cancel_accepted" if await driver.cancel() else "cancel_refused", {}, REQUESTER
            )

        await self._settle()
        asking = self._asking
        return (
            asking is not None
            and asking.driver.can_cancel
            and await self._meanwhile(lambda: ask(asking.driver))
        )

    async def _meanwhile(self, errand: Callable[[], Awaitable[object]]) -> bool:
        """Start it, and return once the agent has done all that it can. So no timeout is made to fire."""

        async def run() -> None:
            await errand()
            done.set()

        self._errands.append(done := trio.Event())
        self._agent.sandbox.nursery.start_soon(run)
        await self._settle()
        return True

    async def _settle(self) -> None:
        await self._clock.sleep(0 if self._agent.sandbox.threads else _ERRAND_S)
