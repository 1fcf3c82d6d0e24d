"""Town as the agent's caller: it asks, asks again after an error as real callers do, and interferes."""

import itertools
from collections.abc import Awaitable, Callable

import trio

from protocol.a2a.values import Answer, Message, Task
from town.agents.a2a.client import Client
from town.agents.a2a.discovery import first_answer
from town.base.http import HttpFailure
from town.path.checks.observations import Seen
from town.path.probe import Probe, Request
from town.surround.backstage import Backstage
from town.surround.checks.v1.ledger import CANCEL, FIRST, NEXT, RESENT, outcome_of
from town.surround.checks.v1.profile import Action
from town.surround.subject import Subject

# The longest that a reply is held. An agent with one worker takes up nothing else until it has that reply.
_HOLDS_S = {"retry": 0.2, "cancel": 2.0}
_BACKOFF_S = 0.05
_QUIET_S = 0.5


class Caller:
    def __init__(self, backstage: Backstage, subject: Subject, probe: Probe, errands: trio.Nursery) -> None:
        self._profile = backstage.profile
        self._backstage = backstage
        self._subject = subject
        self._probe = probe
        self._errands = errands
        self._unfinished: list[trio.Event] = []
        self._resends = itertools.count(1)
        # Only a task that has been acknowledged can be canceled.
        self._blocking = all(fault.action != "cancel" for fault in self._profile.faults)
        self._acknowledged = trio.Event()
        self._running: tuple[Client, str] | None = None
        self._request: Request | None = None
        backstage.interfere = self._interfere

    async def run(self) -> None:
        """The next request shows recovery and leaks, and gives leftover work the time to show itself."""
        await self._subject.clients()
        self._probe.step_ended()
        await self._ask(FIRST)
        self._probe.record("request_ended", {"request": FIRST})
        self._probe.step_ended()
        if CANCEL in self._probe.latest and self._backstage.anonymous_calls:
            # A late call with no nonce would be put down to the next request.
            await trio.sleep(_QUIET_S)
        await self._ask(NEXT)
        self._probe.record("request_ended", {"request": NEXT})

    async def _ask(self, name: str) -> None:
        backstage, request = self._backstage, self._probe.request(f"{name}-1")
        backstage.begin(name, request.nonce)
        patience_s, spare_tries = self._profile.limits.recovery_seconds, 0
        for attempt in itertools.count(1):
            fired = len(backstage.fired)
            seen = await self._attempt(f"{name}-{attempt}", request)
            outcome = outcome_of(self._profile, seen)
            if outcome == "success" and name == FIRST and backstage.fire(""):
                await self._resend()
            if outcome != "error" or not backstage.fired or (name == FIRST and self._canceled(seen)):
                return
            if len(backstage.fired) > fired:
                spare_tries = 0
            elif (waited_s := _BACKOFF_S * (2**spare_tries - 1)) < patience_s:
                await trio.sleep(min(_BACKOFF_S * 2**spare_tries, patience_s - waited_s))
                spare_tries += 1
            else:
                return
            step = f"{name}-{attempt + 1}"
            if seen.failure is not None and seen.failure.category == "a2a_transport_error":
                self._probe.intend("resend_message", step=step, message_id=request.message.id)
            else:
                # The same message id would rightly get the same error again.
                request = self._probe.request(step, nonce=request.nonce)

    def _canceled(self, seen: Seen) -> bool:
        reply = self._probe.latest.get(CANCEL)
        return reply is not None and "canceled" in (reply.state, seen.state)

    async def _attempt(self, step: str, request: Request) -> Seen:
        self._request, self._running, self._acknowledged = request, None, trio.Event()
        client, answer = await self._send(step, request.message, request.nonce, wait=self._blocking)
        if isinstance(answer, Task) and answer.running:
            self._running = client, answer.id
        self._acknowledged.set()
        await self._probe.follow(step, client, answer, request.nonce)
        self._running = None
        self._backstage.lift()
        while self._unfinished:
            await self._unfinished.pop().wait()
        return self._probe.latest[step]

    async def _send(
        self, step: str, message: Message, nonce: str, *, wait: bool
    ) -> tuple[Client, Answer | None]:
        clients = [it.within(self._profile.limits.answer_seconds) for it in await self._subject.clients()]
        try:
            client, answer = await first_answer(clients, lambda it: it.send(message, wait=wait))
        except HttpFailure as failure:
            self._probe.saw(step, clients[0], failure, nonce)
            return clients[0], None
        self._probe.saw(step, client, answer, nonce)
        return client, answer

    async def _interfere(self, action: Action) -> None:
        if action == "kill":
            self._subject.kill()
            return
        finished = trio.Event()
        errand = self._resend if action == "retry" else self._cancel
        self._unfinished.append(finished)
        self._errands.start_soon(_run_errand, errand, finished)
        with trio.move_on_after(min(_HOLDS_S[action], self._profile.limits.answer_seconds / 4)):
            await finished.wait()

    async def _resend(self) -> None:
        assert self._request is not None
        step, message, nonce = f"{RESENT}-{next(self._resends)}", self._request.message, self._request.nonce
        self._probe.intend("resend_message", step=step, message_id=message.id)
        client, answer = await self._send(step, message, nonce, wait=True)
        await self._probe.follow(step, client, answer, nonce)

    async def _cancel(self) -> None:
        await self._acknowledged.wait()
        if self._running is None:
            self._probe.record("cancel_impossible", {})
            return
        client, task_id = self._running
        self._probe.intend("cancel_task", step=CANCEL, task_id=task_id)
        await self._probe.call(CANCEL, client, client.cancel(task_id))


async def _run_errand(errand: Callable[[], Awaitable[None]], finished: trio.Event) -> None:
    await errand()
    finished.set()
