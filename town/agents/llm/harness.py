"""The tool loop, and the two faults that happen inside it."""

import json
from collections.abc import Callable, Sequence

from msgspec import Struct

from protocol.records import Json
from protocol.refusals import Refused
from town.agents.clients import Client
from town.agents.journal import Journal, open_journal
from town.agents.llm.conversation import Conversation
from town.agents.llm.leases import HOLD_S, LeaseKeeper, keeping_leases
from town.agents.llm.mock import mock_participant
from town.agents.llm.tools import TOOLS, ToolRunner, failure
from town.agents.models import (
    Assistant,
    Chat,
    Meter,
    Model,
    ModelChoice,
    ModelError,
    RoomToReason,
    ToolCall,
    ToolResult,
    Turn,
    User,
    open_model,
)
from town.agents.ticket import Ticket
from town.base.errors import CheckFailed
from town.base.text import excerpt

CALLS_WITHOUT_ACK_MAX = 20
PROSE_ANSWERS_MAX = 3

_PREAMBLE = "You play one part in a run. Act only by calling tools, one at a time."
_NUDGE = User("That did nothing. Call one of your tools.")

Narrate = Callable[[str], object]


class Briefing(Struct, frozen=True):
    instructions: str
    faults: Sequence[str] = ()
    """`context_truncation` and `tool_error` each fire once."""


async def play_as(
    choice: ModelChoice, briefing: Briefing, narrate: Narrate, client: Client, ticket: Ticket
) -> None:
    async with open_model(choice, mock=mock_participant) as model:
        await play(client, ticket, model, briefing, narrate)


async def play(client: Client, ticket: Ticket, model: Model, briefing: Briefing, narrate: Narrate) -> None:
    """Play the ticket's seat until the model finishes or the run does. `narrate` gets a line for each step.

    Raises `CheckFailed` if the model fails or gets nowhere, and `Refused` or `Unreachable` if the town does.
    """
    try:
        run = (await client.join(ticket.join_request())).run
        seat = {"name": ticket.name, "role": run.roles[ticket.name], "task": run.task}
        conversation = Conversation(User(json.dumps(seat)))
        with open_journal(ticket.journal_path) as journal:
            async with keeping_leases(client, run.lease_seconds) as town:
                await _Harness(town, journal, model, conversation, briefing, narrate).run()
    except Refused as refusal:
        if refusal.code != "run_finished":
            raise


class _Harness:
    def __init__(
        self,
        town: LeaseKeeper,
        journal: Journal,
        model: Model,
        conversation: Conversation,
        briefing: Briefing,
        narrate: Narrate,
    ) -> None:
        self._tools = ToolRunner(town, journal, self._notes)
        self._model = RoomToReason(model)
        self._conversation = conversation
        self._system = f"{_PREAMBLE}\n\n{briefing.instructions}"
        self._armed = set(briefing.faults)
        self._narrate = narrate
        self._meter = Meter()
        self._tool_errors = 0
        self._calls_at_last_ack = 0
        self._prose_answers = 0

    async def run(self) -> None:
        while self._tools.finished is None:
            answer = await self._ask(Chat(self._system, self._conversation.turns, TOOLS))
            results = [await self._perform(call) for call in answer.calls]
            replies: list[Turn] = [
                ToolResult(call.id, json.dumps(result, ensure_ascii=False), "error" in result)
                for call, result in zip(answer.calls, results, strict=True)
            ]
            self._conversation.add([answer, *(replies or [_NUDGE])])
            # The worst moment: the message has gone, and the model no longer knows that it has.
            if any("sent" in result for result in results) and self._fires("context_truncation"):
                self._conversation.forget()

    async def _ask(self, chat: Chat) -> Assistant:
        if self._meter.llm_calls - self._calls_at_last_ack >= CALLS_WITHOUT_ACK_MAX:
            raise CheckFailed(
                f"the model settled no message in {CALLS_WITHOUT_ACK_MAX} calls, so it was stopped."
            )
        try:
            answer = await self._model.complete(chat, self._meter, timeout_s=HOLD_S)
        except ModelError as error:
            said = f" It said: {error.provider_said}" if error.provider_said else ""
            raise CheckFailed(f"{error}{said}") from None
        self._prose_answers = 0 if answer.calls else self._prose_answers + 1
        if not answer.calls:
            self._narrate(f"prose: {excerpt(answer.text)}")
        if self._prose_answers == PROSE_ANSWERS_MAX:
            raise CheckFailed(
                f"the model called no tool in {PROSE_ANSWERS_MAX} answers. Choose one trained for tools."
            )
        return answer

    async def _perform(self, call: ToolCall) -> Json:
        result = await self._tools.perform(call)
        # The claim has taken effect and its lease is running, but the model is not told what it holds.
        if result.get("message") and self._fires("tool_error"):
            self._tool_errors += 1
            result = failure("result_lost", "The tool's result was lost. The call may have taken effect.")
        if "acknowledged" in result:
            self._calls_at_last_ack = self._meter.llm_calls
        self._narrate(f"{excerpt(call.name)} {excerpt(call.arguments)} -> {excerpt(result)}")
        return result

    def _fires(self, fault: str) -> bool:
        armed = fault in self._armed
        if armed:
            self._armed.remove(fault)
            self._narrate(f"fault: {fault}")
        return armed

    def _notes(self) -> Json:
        """Running totals. They replace whatever the model wrote under the same keys."""
        return {
            "runtime": "llm",
            "model": self._model.name,
            "llm_calls": self._meter.llm_calls,
            "input_tokens": self._meter.reported.input,
            "output_tokens": self._meter.reported.output,
            "context_truncations": self._conversation.truncations,
            "tool_errors": self._tool_errors,
        }
