"""An A2A agent."""

import math
from collections.abc import Callable
from contextlib import suppress

import msgspec
import trio

from protocol.a2a import values as a2a
from town.agents.a2a.client import Client, Connection, RpcFailure, new_message
from town.agents.a2a.discovery import Discovered, discover, first_answer
from town.base.http import HttpFailure
from town.evidence.answers import text_of, value_of
from town.surround.agent import Agent
from town.surround.drivers.door import Door, answer_of, pauses
from town.surround.drivers.driver import TEXT_CHARACTERS_MAX, Driver, Message, as_text, field_of
from town.surround.history import Answer, Status
from town.surround.profile import SurroundProfile

_STATUSES: dict[str, Status] = {
    "completed": "ok",
    "input-required": "paused",
    "auth-required": "paused",
    "canceled": "canceled",
}


class A2a(Driver):
    has_conversations = True

    def __init__(self, agent: Agent, door: Door, profile: SurroundProfile) -> None:
        super().__init__(agent)
        self._door, self._profile = door, profile
        self._connection = Connection(door.http, math.inf)
        self._found: Discovered | None = None
        self._actions = {fault.action for fault in profile.faults}
        self._running: tuple[Client, str] | None = None
        self._subscription: trio.CancelScope | None = None

    async def start(self) -> None:
        async def read_card() -> None:
            self._found = await discover(self._connection, self._door.url + self._profile.a2a_path)

        await self.agent.keep_serving(lambda: self._door.find(self.agent, read_card))

    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        assert self._found is not None
        state, lives = message.conversation.state, self.agent.lives
        sent = new_message(
            message.request, as_data=self._profile.send_as == "data", context_id=state.get("context", "")
        )
        sent = msgspec.structs.replace(sent, id=message.id, task_id=state.get("task", ""))
        # Only a task that has been acknowledged can be canceled, or followed.
        follows = "hang_up" in self._actions and field_of(self._found.card, "capabilities.streaming") is True
        try:
            client, reply = await first_answer(
                self._found.clients,
                lambda it: (
                    self._stream(it, sent) if follows else it.send(sent, wait="cancel" not in self._actions)
                ),
            )
        except HttpFailure as failure:
            is_forgotten = (
                sent.task_id and isinstance(failure, RpcFailure) and self.agent.lives > int(state["lives"])
            )
            return (
                Answer("forgotten", seen=f"{failure} for the task that had asked for input")
                if is_forgotten
                else answer_of(failure)
            )
        if isinstance(reply, a2a.Task) and reply.running:
            accepted()
            self._running = client, reply.id
            try:
                reply = await self._follow(client, reply)
            except RpcFailure as failure:
                return Answer(
                    "forgotten" if self.agent.lives > lives else "error", seen=f"{failure} for the task"
                )
            finally:
                self._running = None
        return self._answer(reply, message)

    @property
    def can_cancel(self) -> bool:
        return self._running is not None

    async def cancel(self) -> bool:
        if self._running is None:
            return False
        with suppress(HttpFailure):
            return (await self._running[0].cancel(self._running[1])).status.state == "canceled"
        return False

    async def resubscribe(self) -> bool:
        if self._subscription is not None:
            self._subscription.cancel()
        return self._subscription is not None or self._running is not None

    async def _stream(self, client: Client, sent: a2a.Message) -> a2a.Answer:
        """Follow a task until Town hangs up, and then subscribe to it again."""
        task_id = ""
        with trio.CancelScope() as life:
            async with client.stream(sent) as updates:
                async for update in updates:
                    if isinstance(update, a2a.Message):
                        return update
                    task_id, self._subscription = (
                        update.id if isinstance(update, a2a.Task) else update.task_id,
                        life,
                    )
        self._subscription = None
        if life.cancelled_caught:
            await self.agent.sandbox.clock.sleep(0)
            with suppress(HttpFailure), self.agent.sandbox.clock.alarm(1):
                async with client.subscribe(task_id) as updates:
                    async for _ in updates:
                        pass
        return await client.get(task_id)

    async def _follow(self, client: Client, task: a2a.Task) -> a2a.Task:
        """Raises `RpcFailure`."""
        waits = pauses()
        while task.running:
            await self.agent.sandbox.clock.sleep(next(waits))
            await self.agent.wait_until_up()
            try:
                task = await client.get(task.id)
            except RpcFailure:
                raise
            except HttpFailure:
                continue
        return task

    def _answer(self, reply: a2a.Answer, message: Message) -> Answer:
        parts, state = (
            a2a.output_of(reply),
            reply.status.state if isinstance(reply, a2a.Task) else "completed",
        )
        status, value = _STATUSES.get(state, "error"), value_of(parts)
        text = (text_of(parts) if isinstance(value, str) else as_text(value))[:TEXT_CHARACTERS_MAX]
        if status in ("ok", "paused"):
            message.conversation.answers.append(value)
            paused = reply.id if status == "paused" else ""
            message.conversation.state.update(
                context=reply.context_id, task=paused, lives=str(self.agent.lives)
            )
        return Answer(status, text, "" if status == "ok" else f"a task in the state {state}")
