"""An agent as an actor on the Track. A turn does nothing to the world: it returns what should be done."""

import hashlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec
from msgspec import Raw, Struct

from actors import FRAME_BYTES_MAX, Actor
from protocol import mailbox as m
from protocol.canonical import canonical_bytes
from protocol.operations import runs
from protocol.records import Json
from protocol.refusals import Refused
from town.agents.api import Agent, Context, Message, Reject
from town.agents.journal import Effects, Journal, Timer, TurnResult
from town.base.text import unknown


class Turn(Struct, frozen=True):
    """With neither a message nor a timer, it is the agent's first."""

    key: str
    message: Message | None = None
    timer: Timer | None = None


@dataclass(frozen=True)
class Surroundings:
    name: str
    config: Json
    directory: list[m.Participant]
    journal: Journal
    random: Random


class TurnContext(Context):
    def __init__(self, surroundings: Surroundings, key: str) -> None:
        self.name = surroundings.name
        self.config = surroundings.config
        self.effects = Effects()
        self._around = surroundings
        self._key = key

    @property
    def now(self) -> float:
        return time.time()

    @property
    def random(self) -> Random:
        return self._around.random

    async def send(self, to: str, kind: str, body: Json, *, message_id: str | None = None) -> str:
        """It goes out once the turn is in the journal, so whatever the town would refuse is raised here."""
        sends = self.effects.outcome.sends
        if to not in (names := [participant.name for participant in self._around.directory]):
            raise ValueError(unknown("recipient", to, names))
        send = m.Send(message_id or f"m-{self._id_for(len(sends))}", to, kind, body)
        try:
            canonical_bytes(body)
            sends.append(runs.SEND.read(runs.SEND.call(send)))
        except Refused as refusal:
            raise ValueError(f"the message cannot be sent: {refusal.reason}") from None
        return send.message_id

    async def find(self, capability: str) -> list[str]:
        return [peer.name for peer in self._around.directory if capability in peer.capabilities]

    async def after(self, delay_s: float, timer: str, data: Any = None) -> None:
        timers = self.effects.timers
        key = f"timer:{self._id_for(len(timers))}"
        timers.append(Timer(key, self.now + delay_s, timer, msgspec.json.decode(canonical_bytes(data))))

    async def remember(self, key: str, value: Any) -> None:
        self.effects.memory[key] = Raw(canonical_bytes(value))

    async def recall(self, key: str, default: Any = None) -> Any:
        kept = self.effects.memory.get(key) or self._around.journal.recall(key)
        return default if kept is None else msgspec.json.decode(kept)

    async def note(self, **facts: Any) -> None:
        self.effects.outcome.note |= msgspec.json.decode(canonical_bytes(facts))

    async def finish(self) -> None:
        self.effects.outcome.finish = True

    def _id_for(self, index: int) -> str:
        """The same whenever this turn is taken, so even an agent that lost its journal sends a replay."""
        return hashlib.sha256(canonical_bytes([self.name, self._key, index])).hexdigest()[:24]


class Turns(Actor[Turn, Effects]):
    encoding = "json"
    message_bytes_max = 4 * FRAME_BYTES_MAX

    def __init__(self, make_agent: Callable[[], Agent], surroundings: Surroundings) -> None:
        self._agent = make_agent()
        self._surroundings = surroundings

    async def receive(self, turn: Turn) -> Effects:
        ctx = TurnContext(self._surroundings, turn.key)
        try:
            await self._handler(ctx, turn)
        except Reject as rejection:
            return Effects(TurnResult("rejected", ctx.effects.outcome.note | {"reason": str(rejection)}))
        return ctx.effects

    def _handler(self, ctx: Context, turn: Turn) -> Awaitable[None]:
        if turn.message is not None:
            return self._agent.on_message(ctx, turn.message)
        if turn.timer is not None:
            return self._agent.on_timer(ctx, turn.timer.name, turn.timer.data)
        return self._agent.on_start(ctx)
