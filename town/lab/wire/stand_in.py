"""The agent that the engine sees in place of one that lives elsewhere."""

from __future__ import annotations

from typing import Any

import msgspec

from actors import Link, LinkClosed
from protocol import lockstep
from town.agents.api import Agent, Context, Message, Reject
from town.base.text import unknown
from town.lab.errors import AgentCrashed, RunStopped, describe
from town.lab.loading import Setup
from town.lab.wire import OPERATIONS

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(lockstep.Call | lockstep.Done).decode


class StandIn(Agent):
    """Passes each turn over a link, and makes the calls that come back on the agent's real context."""

    def __init__(self, setup: Setup, role: str, link: Link | str) -> None:
        """In place of a link, `link` may say why there is none."""
        self._setup = setup
        self._role = role
        self._link = link
        self._spawned = False

    async def on_start(self, ctx: Context) -> None:
        await self._take_turn(ctx)

    async def on_message(self, ctx: Context, message: Message) -> None:
        await self._take_turn(
            ctx, message=lockstep.Delivery(message.id, message.sender, message.kind, message.body)
        )

    async def on_timer(self, ctx: Context, timer: str, data: Any) -> None:
        await self._take_turn(ctx, timer=lockstep.Alarm(timer, data))

    async def _take_turn(self, ctx: Context, **event: Any) -> None:
        if isinstance(link := self._link, str):
            raise RunStopped("agent", ctx.name, link)
        spawn = None if self._spawned else lockstep.Spawn(self._role, ctx.config, self._setup.scenario.seed)
        self._spawned = True
        frame = await _exchange(link, ctx.name, lockstep.Turn(ctx.name, ctx.now, spawn, **event))
        while isinstance(frame, lockstep.Call):
            frame = await _exchange(link, ctx.name, await self._perform(ctx, frame))
        if frame.crashed is not None:
            raise AgentCrashed(frame.crashed[:1000])
        if frame.rejected is not None:
            raise Reject(frame.rejected)

    async def _perform(self, ctx: Context, call: lockstep.Call) -> lockstep.TownFrame:
        if call.op == "random":
            return lockstep.Result(ctx.random.random())
        if call.op not in OPERATIONS:
            return lockstep.Refusal(unknown("operation", call.op, [*OPERATIONS, "random"]))
        try:
            return lockstep.Result(await getattr(ctx, call.op)(**call.args))
        except Reject as reason:
            return lockstep.Refusal(str(reason))
        except Exception as error:
            if isinstance(error, OSError) or self._setup.catalog.blame(error):
                raise
            return lockstep.Refusal(describe(error))


async def _exchange(link: Link, name: str, frame: lockstep.TownFrame) -> lockstep.Call | lockstep.Done:
    try:
        await link.send(_encode(frame))
        answer: lockstep.Call | lockstep.Done = _decode(await link.receive())
    except LinkClosed:
        raise RunStopped("agent", name, "its connection closed before the run was over") from None
    except (ValueError, RecursionError) as error:
        raise RunStopped(
            "agent", name, f"it sent a frame that is no call and no done: {error}"[:300]
        ) from None
    return answer
