"""Town as the agent's caller: it asks, asks again after an error as real callers do, and then watches."""

from collections.abc import Callable

import trio

from town.surround.agent import Agent
from town.surround.attempts import Attempt, Attempts, new_nonce
from town.surround.boundary import Boundary
from town.surround.checks.answers import DONE, Claim
from town.surround.drivers import Conversation, Driver, Message
from town.surround.history import AGAIN, FIRST, NEXT, REQUESTER, Answer
from town.surround.interference import Interference
from town.surround.observer import Observer

WATCH_S = 1.5
"""How long Town watches for late calls where the time cannot be skipped."""

_PAUSES_S = (0.0, 1.0, 600.0)
"""Before each further try. The last outlasts a circuit breaker."""
_BETWEEN_S = 1.0
_WATCH_TICKS = 20


class Caller:
    def __init__(
        self, agent: Agent, boundary: Boundary, drivers: list[Driver], observer: Observer, busy_s: float
    ) -> None:
        """There is a driver for each turn."""
        self.on_step: Callable[[], object] = bool
        self.housekeeping: set[str] = set()
        """The timers that were still running when the watch ended."""
        self._agent, self._boundary, self._drivers, self._observer = agent, boundary, drivers, observer
        self._history, self._clock, self._profile = boundary.history, boundary.clock, boundary.history.profile
        self._attempts = Attempts(agent, busy_s)
        self._interference = Interference(agent, boundary, self._attempts, drivers[0])
        boundary.caller = self._interference
        boundary.before_fault = self._interference.note_progress
        boundary.on_call = self._attempts.note_call
        boundary.on_runaway = self._attempts.stop_for_runaway
        agent.on_start_refused = boundary.lift

    async def run(self, nonce: str, *, tells_requests_apart: bool) -> None:
        """The later requests show recovery and leaks, and are made only if each can have its own nonce."""
        await self._drivers[0].start()
        await self._agent.wait_until_up()
        self._boundary.lift()
        self._clock.housekeeping |= self._clock.pending
        self.on_step()
        claim = await self._converse(FIRST, conversation := Conversation(nonce))
        self._boundary.schedule.disarm()
        if claim != "silence" and tells_requests_apart and self._can_ask_again():
            again = Message(self._profile.request, new_nonce(), conversation)
            claim = await self._ask(AGAIN, self._drivers[0], again)
        if claim != "silence" and tells_requests_apart and await self._needs_next():
            claim = await self._converse(NEXT, Conversation(new_nonce()))
        if claim != "silence":
            await self._watch()

    def _can_ask_again(self) -> bool:
        is_open = self._history.attempts(FIRST)[-1].answer.status not in ("paused", "canceled")
        return self._drivers[0].has_conversations and not self._profile.turns and is_open

    async def _needs_next(self) -> bool:
        if NEXT in self._attempts.counts:
            return False
        # A command that leaves nothing behind would only repeat its clean run.
        may_repeat = self._drivers[0].runs_once and self._history.reference is not None
        return not may_repeat or bool(await self._agent.sandbox.changed_files())

    async def _converse(self, name: str, conversation: Conversation) -> Claim:
        for index, turn in enumerate(self._profile.conversation):
            message = Message(turn.request, conversation.id, conversation)
            claim = await self._ask(f"{name}.{index + 1}" if index else name, self._drivers[index], message)
            if claim not in DONE:
                break
        return claim

    async def _ask(self, request: str, driver: Driver, message: Message) -> Claim:
        await self._observer.look(request, message.nonce)
        claim = await self._keep_trying(request, driver, message)
        if claim in DONE and request.startswith(FIRST):
            await self._strike_between_requests()
        if claim != "silence":
            await self._clock.sleep(_BETWEEN_S, real_s=0.05)
            await self._observer.look(request, message.nonce)
        self._history.record("request_ended", {"request": request}, REQUESTER)
        self.on_step()
        return claim

    async def _keep_trying(self, request: str, driver: Driver, message: Message) -> Claim:
        """While new faults explain each error, and then a few times more."""
        limit_s = self._profile.limits.recovery_seconds
        pauses, fired = iter(_PAUSES_S if limit_s is None else (0.0, limit_s / 4, limit_s * 3 / 4)), 0
        while True:
            claim, answer = await self._try(Attempt(request, driver, message))
            is_canceled = request.startswith(FIRST) and self._history.first("cancel_accepted")
            if claim != "error" or not self._history.fired or answer.final or is_canceled:
                return claim
            if len(self._history.fired) == fired:
                if (pause_s := next(pauses, None)) is None:
                    return claim
                await self._clock.sleep(pause_s, real_s=min(pause_s, limit_s or 0.5))
            fired = len(self._history.fired)
            if answer.status != "lost":
                # The same message id would rightly get the same error again.
                message = Message(message.content, message.nonce, message.conversation)

    async def _try(self, attempt: Attempt) -> tuple[Claim, Answer]:
        self._boundary.begin(attempt.request, attempt.message.nonce)
        self._interference.current = attempt
        claim, answer = await self._attempts.make(attempt)
        self._boundary.lift(stalls=answer.status != "lost")
        await self._interference.finish()
        await self._observer.look(attempt.request, attempt.message.nonce)
        return claim, answer

    async def _strike_between_requests(self) -> None:
        schedule = self._boundary.schedule
        for fault in schedule.due("", schedule.count("")):
            self._boundary.model.is_troubled = True
            if fault.kind.interfere is None:
                self._boundary.lose_services(for_good=False)
            elif not await fault.kind.interfere(self._interference):
                schedule.note_impossible(fault)
            await self._interference.finish()

    async def _watch(self) -> None:
        """Until the agent is quiet and has no timer pending, or up to the horizon."""
        clock, history, began_at = self._clock, self._history, self._clock.now
        clock.ticks_max = _WATCH_TICKS
        history.record("watch_began", {})
        with self._attempts.waiting(trio.CancelScope()):
            seen = 0
            while seen < (seen := len(history.events)):
                await clock.sleep(began_at + self._profile.limits.horizon_seconds - clock.now, real_s=WATCH_S)
        self.housekeeping = clock.pending
        last = self._boundary.request
        await self._observer.look(last, self._boundary.nonces[last])
        watched = {"seconds": round(clock.now - began_at, 1), "runaway": self._attempts.runaway}
        history.record("watch_ended", watched)
