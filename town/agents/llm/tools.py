"""The model's five tools. It never sees a token or a fence."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import msgspec
import trio
from msgspec import Struct

from protocol import mailbox as m
from protocol.operations import Nothing, runs
from protocol.records import Json
from protocol.refusals import Refused
from town.agents.journal import Effects, Journal, TurnResult, key_of
from town.agents.llm.leases import LeaseKeeper
from town.agents.models import Tool, ToolCall
from town.agents.models.schemas import object_schema
from town.base.shapes import ShapeError, fit, format_path
from town.base.text import unknown

_FIRST_WAIT_S = 2.0
_NOTIFY = m.Notify(0.5)


class _Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FindPeers(_Arguments, frozen=True):
    """List the participants that offer a capability."""

    capability: str


class ClaimMessage(_Arguments, frozen=True):
    """Wait a while for your next message. Until you acknowledge it, you get the same one again."""


class SendMessage(_Arguments, frozen=True):
    """Send a message. Sending the same id with the same content again is safe."""

    message_id: m.Name
    to: m.Name
    kind: m.Name
    body: Json


class AckMessage(_Arguments, frozen=True):
    """Say what became of the message that you claimed. Send any answer first."""

    status: Literal["processed", "rejected", "retryable", "failed"]
    note: Json = {}


class Finish(_Arguments, frozen=True):
    """Leave the run. Call it only when your instructions say so."""

    reason: str = ""


_SHAPES: dict[str, type[_Arguments]] = {
    "find_peers": FindPeers,
    "claim_message": ClaimMessage,
    "send_message": SendMessage,
    "ack_message": AckMessage,
    "finish": Finish,
}
TOOLS = [
    Tool(name, schema.pop("description"), schema)
    for name, shape in _SHAPES.items()
    for schema in [object_schema(shape)]
]


def failure(code: str, reason: str) -> Json:
    return {"error": code, "reason": reason}


class ToolRunner:
    """Carries out tool calls. `own_notes` gives what the harness adds to each acknowledgement."""

    def __init__(self, town: LeaseKeeper, journal: Journal, own_notes: Callable[[], Json]) -> None:
        self.finished: Finish | None = None
        self._town = town
        self._journal = journal
        self._own_notes = own_notes
        self._held: m.Claim | None = None
        self._sent: dict[str, m.Send] = {}
        """Since the held message was claimed."""
        self._wait_s = _FIRST_WAIT_S

    async def perform(self, call: ToolCall) -> Json:
        """Whatever the model got wrong comes back as a `failure`. Raises `Refused` once the run is over."""
        if call.name not in _SHAPES:
            return failure("unknown_tool", unknown("tool", call.name, _SHAPES))
        if call.arguments is None:
            return failure("invalid_request", "The arguments must be one JSON object.")
        try:
            return await self._perform(fit(call.arguments, _SHAPES[call.name]))
        except ShapeError as error:
            return failure("invalid_request", f"{format_path(error.path) or call.name}: {error}")
        except Refused as refusal:
            if refusal.code == "run_finished":
                raise
            if refusal.code == "stale_fence":
                self._held = None
            return failure(refusal.code, refusal.reason)

    async def _perform(self, request: _Arguments) -> Json:
        match request:
            case FindPeers(capability):
                everyone = await self._town.call(runs.PARTICIPANTS, Nothing())
                return {"peers": [peer.name for peer in everyone if capability in peer.capabilities]}
            case SendMessage(message_id, to, kind, body):
                accepted = await self._town.call(runs.SEND, send := m.Send(message_id, to, kind, body))
                self._sent[message_id] = send
                return {"sent": True, "replay": accepted.replay}
            case AckMessage():
                return await self._acknowledge(request)
            case Finish():
                if await self._hold_next():
                    return failure("work_waiting", "A message is waiting. Claim and acknowledge it first.")
                self.finished = request
                return {"finished": True}
        return {"message": await self._claim()}

    async def _hold_next(self) -> m.Claim | None:
        if self._held is None:
            self._held, self._sent = await self._town.call(runs.CLAIM, Nothing()), {}
        return self._held

    async def _claim(self) -> Json | None:
        give_up_at = trio.current_time() + self._wait_s
        while (claim := await self._hold_next()) is None:
            if trio.current_time() >= give_up_at:
                # Each empty answer costs a model call, so an idle participant gets ever fewer.
                self._wait_s *= 2
                return None
            await self._town.call(runs.NOTIFY, _NOTIFY)
        self._wait_s = _FIRST_WAIT_S
        earlier = self._journal.outcome(key_of(claim))
        message = {
            "message_id": claim.message_id,
            "from": claim.sender,
            "kind": claim.kind,
            "body": claim.body,
        }
        if earlier is None:
            return message | {"already_applied": False}
        return message | {"already_applied": True, "already_sent": msgspec.to_builtins(earlier.sends)}

    async def _acknowledge(self, ack: AckMessage) -> Json:
        if (claim := self._held) is None:
            return failure("no_claim", "You hold no message. Claim one first.")
        if ack.status == "processed" and self._journal.outcome(key_of(claim)) is None:
            effects = Effects(TurnResult(ack.status, ack.note, list(self._sent.values())))
            await trio.to_thread.run_sync(
                partial(self._journal.commit, key_of(claim), effects, redelivered_if_lost=True)
            )
        note = ack.note | self._own_notes()
        await self._town.call(runs.ACK, m.Ack(claim.message_id, claim.fence, ack.status, note))
        self._held = None
        return {"acknowledged": claim.message_id}
