"""Putting an agent through the conditions that the resilience checks judge."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import trio

from protocol.a2a import rpc
from protocol.a2a.cards import interfaces_of, streams
from protocol.a2a.values import ArtifactUpdate, StatusUpdate, Task, Version
from protocol.canonical import canonical_bytes
from town.agents.a2a.client import Client
from town.agents.a2a.discovery import Discovered, first_answer, reachable, read_card
from town.base.http import HttpFailure
from town.path.checks.observations import sickness
from town.path.probe import Probe, as_failure
from town.path.profile import Check

_OVERLAPPING, _WITH_ONE_ID = 4, 3
_CARD_REREADS = 2
_CANCEL_TRIES = 2
# These checks end with an ordinary call of their own.
_OWN_CALLS = {"calls_after_cancel": "call-after-cancel", "bad_request_survival": "call-after-bad"}


@dataclass
class Exercises:
    probe: Probe
    agent: Discovered
    client: Client
    task_s: float
    """How long the run's first request took."""
    _broken: bool = False

    async def run(self, deadline: float) -> None:
        """One at a time, so that each finding has one cause. The likeliest to break the agent come last."""
        with trio.move_on_at(deadline):
            await self._check(None, "card_address")
            await self._check(self._reread_card, "card_stability")
            await self._check(self._try_other_version, "card_versions")
            await self._check(self._resend, "message_deduplication")
            await self._check(self._overlap, "request_isolation")
            await self._check(self._hang_up, "caller_disconnect")
            await self._check(self._cancel, "cancellation", "calls_after_cancel")
            await self._check(self._send_bad_requests, "bad_request_survival")

    async def _check(self, exercise: Callable[[], Awaitable[None]] | None, *checks: Check) -> None:
        wanted = [check for check in checks if check in self.probe.profile.checks]
        kind, setbacks = "check_skipped" if self._broken else "check_ended", self.probe.setbacks
        if wanted and exercise and not self._broken:
            await exercise()
            own_call = self.probe.latest.get(_OWN_CALLS.get(wanted[-1], ""))
            if self.probe.setbacks > setbacks:
                # What a check broke is laid at its door, and not at the next one's.
                seen = own_call or await self.probe.ask(
                    f"call-after-{wanted[-1]}", self._patient(_OVERLAPPING)
                )
                self._broken = sickness(seen, self.probe.latest["first"]) is not None
        for check in wanted:
            self.probe.record(kind, {"check": check})
        if wanted:
            self.probe.step_ended()

    def _patient(self, queue_length: int = 0, client: Client | None = None) -> Client:
        """A client that waits for one task, and for those that an agent with one worker would put first."""
        grace_s = self.probe.profile.limits.grace_seconds
        return (client or self.client).within(grace_s + (5 + queue_length) * self.task_s)

    async def _try_other_version(self) -> None:
        listed = {it.dialect for it in reachable(interfaces_of(self.agent.card), self.client.url)}
        if version := next(iter(listed - {self.client.version}), None):
            step = f"version-{version}"
            request = self.probe.request(step)
            clients = [self._patient(client=it) for it in self.agent.clients if it.version == version]
            try:
                client, answer = await first_answer(clients, lambda it: it.send(request.message))
            except HttpFailure as failure:
                self.probe.saw(step, clients[0], failure)
            else:
                self.probe.saw(step, client, answer)
                await self.probe.follow(step, client, answer)

    async def _overlap(self) -> None:
        client = self._patient(_OVERLAPPING)
        async with trio.open_nursery() as nursery:
            for n in range(_OVERLAPPING):
                call_id = "town-overlap" if n < _WITH_ONE_ID else None
                nursery.start_soon(partial(self.probe.ask, f"overlap-{n + 1}", client, call_id=call_id))

    async def _resend(self) -> None:
        client, message = self._patient(1), self.probe.request("original").message
        if original := await self.probe.call("original", client, client.send(message, wait=False)):
            self.probe.intend("resend_message", step="resent", message_id=message.id)
            resent = await self.probe.call("resent", client, client.send(message, wait=False))
            await self.probe.follow("original", client, original)
            await self.probe.follow("resent", client, resent)

    async def _reread_card(self) -> None:
        for _ in range(_CARD_REREADS):
            try:
                card = await read_card(self._patient().connection, self.agent.card_url)
            except HttpFailure as failure:
                self.probe.record("card_reread_failed", as_failure(failure))
                self.probe.setbacks += 1
            else:
                if card is not None:
                    self.probe.saw_card(self.agent.card_url, card)

    async def _hang_up(self) -> None:
        leave = self._leave_stream if streams(self.agent.card) else self._leave_call
        if task_id := await leave(self._patient()):
            client = self._patient()
            task = await self.probe.call("after-hang-up", client, client.get(task_id))
            await self.probe.follow("after-hang-up", client, task)
        elif "hang-up" not in self.probe.latest:
            self.probe.setbacks += 1  # With no task to ask for, only another call shows that it lives.

    async def _leave_stream(self, client: Client) -> str | None:
        """Hang up at the first event, and return the id of the task that was left running."""
        try:
            async with client.stream(self.probe.request("hang-up").message) as updates:
                first = await anext(updates, None)
        except HttpFailure as failure:
            self.probe.saw("hang-up", client, failure)
            return None
        if isinstance(first, StatusUpdate):
            first = Task(first.task_id, first.context_id, first.status)
        self.probe.saw("hang-up", client, None if isinstance(first, ArtifactUpdate) else first)
        if not (isinstance(first, Task) and first.running):
            return None
        self.probe.record("caller_disconnected", {"during": "stream"})
        return first.id

    async def _leave_call(self, client: Client) -> str | None:
        """Hang up halfway through a blocking call. Its task can be found only by its context."""
        context_id = f"town-{secrets.token_hex(8)}"
        message = self.probe.request("hang-up", context_id=context_id).message
        with trio.move_on_after(self.task_s / 2):
            answer = await self.probe.call("hang-up", client, client.send(message))
        if "hang-up" in self.probe.latest:
            await self.probe.follow("hang-up", client, answer)
            return None
        self.probe.record("caller_disconnected", {"during": "send"})
        with suppress(HttpFailure):
            page = await client.list_tasks(context_id=context_id)
            return next((task.id for task in page.tasks if task.context_id == context_id), None)
        return None

    async def _cancel(self) -> None:
        for _ in range(_CANCEL_TRIES):
            client, message = self._patient(), self.probe.request("to-cancel").message
            task = await self.probe.call("to-cancel", client, client.send(message, wait=False))
            if not (isinstance(task, Task) and task.running):
                break
            self.probe.intend("cancel_task", step="cancel", task_id=self.probe.latest["to-cancel"].task_id)
            reply = await self.probe.call("cancel", client, client.cancel(task.id))
            if isinstance(reply, Task) and (reply.running or reply.status.state == "canceled"):
                # Work that goes on shows only when it finishes and overwrites the state. A later
                # task's end says when that is, even if the agent has slowed since the first.
                started = trio.current_time()
                await self.probe.ask("call-after-cancel", self._patient(1))
                await trio.sleep_until(started + 1.25 * max(self.task_s, trio.current_time() - started) + 0.1)
                client = self._patient()
                later = await self.probe.call("after-cancel", client, client.get(task.id))
                await self.probe.follow("after-cancel", client, later)
                return
        if "cancel" in self.probe.latest:
            await self.probe.ask("call-after-cancel", self._patient(_CANCEL_TRIES))

    async def _send_bad_requests(self) -> None:
        client = self._patient()
        for name, body in _bad_requests(client.version).items():
            self.probe.intend("send_bad_request", step=name, body=body.decode())
            try:
                # A server may drop the connection after an error, so it is not offered for reuse.
                async with client.post(body, {"Connection": "close"}) as stream:
                    await stream.read()
            except HttpFailure as failure:
                self.probe.saw(name, client, failure)
            else:
                self.probe.saw(name, client, None)
        await self.probe.ask("call-after-bad", self._patient())


def _bad_requests(version: Version) -> dict[str, bytes]:
    """Mistakes that honest clients make. None is large, and none can start real work."""
    send, get = rpc.METHODS[version]["send"], rpc.METHODS[version]["get"]
    return {
        "bad-1-cut-json": b'{"jsonrpc": "2.0", "id": 1, "method"',
        "bad-2-not-an-object": b"null",
        "bad-3-unknown-method": canonical_bytes(rpc.request(1, "TownNoSuchMethod", {})),
        "bad-4-no-message": canonical_bytes(rpc.request(1, send, {})),
        "bad-5-wrong-type": canonical_bytes(rpc.request(1, send, {"message": {"parts": 7}})),
        "bad-6-unknown-task": canonical_bytes(rpc.request(1, get, {"id": "town-no-such-task"})),
    }
