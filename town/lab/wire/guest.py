"""The other end of lockstep, in Python: ordinary agent classes, whose context calls the town."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from functools import cached_property
from random import Random
from typing import Any, NoReturn

import msgspec
import trio

from actors import Link, LinkClosed, open_websocket_link
from protocol import lockstep
from town.agents.api import Agent, Context, Message, Reject
from town.base.text import printable
from town.lab.errors import Denied, describe
from town.lab.values import snapshot
from town.lab.wire import OPERATIONS, URL_VARIABLE
from town.lab.world import random_stream

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(lockstep.TownFrame).decode


class _Over(BaseException):
    """The town has ended the run, perhaps in the middle of a turn."""


async def _exchange(link: Link, frame: lockstep.GuestFrame) -> Any:
    try:
        await link.send(_encode(frame))
        answer = _decode(await link.receive())
    except LinkClosed:
        raise _Over("the connection closed") from None
    if isinstance(answer, lockstep.End):
        raise _Over(answer.reason)
    return answer


def _forwarded(operation: str, signature: inspect.Signature) -> Callable[..., Any]:
    async def call(ctx: RemoteContext, /, *args: Any, **keywords: Any) -> Any:
        arguments = signature.bind(ctx, *args, **keywords).arguments
        del arguments["self"]
        arguments |= arguments.pop("facts", {}) if operation == "note" else {}
        default = arguments.pop("default", None) if operation == "recall" else None
        call = lockstep.Call(operation, {name: snapshot(value) for name, value in arguments.items()})
        answer = await _exchange(ctx.link, call)
        if isinstance(answer, lockstep.Refusal):
            raise Denied(answer.reason)
        return default if answer.value is None else answer.value

    return call


_Forwarding: Any = type(
    "_Forwarding", (Context,), {name: _forwarded(name, s) for name, s in OPERATIONS.items()}
)


class RemoteContext(_Forwarding):  # type: ignore[misc]
    """Has every operation of `LabContext`."""

    now = 0.0

    def __init__(self, link: Link, name: str, spawn: lockstep.Spawn) -> None:
        self.link = link
        self.name = name
        self.config = spawn.config
        self.role = spawn.role
        self._seed = spawn.seed

    @cached_property
    def random(self) -> Random:
        return random_stream(self._seed, f"agent/{self.name}")


async def play_turns(
    url: str, token: str, build: Callable[[str], Agent], explain: Callable[[BaseException], str] = describe
) -> str | None:
    """Take turns until the run ends. `build` makes an agent of a role. The answer says why no turn came."""
    contexts: dict[str, RemoteContext] = {}
    agents: dict[str, Agent] = {}
    frame: lockstep.GuestFrame = lockstep.Hello(lockstep.LOCKSTEP_VERSION, token)
    async with open_websocket_link(url) as link:
        try:
            while True:
                turn: lockstep.Turn = await _exchange(link, frame)
                if turn.spawn is not None:
                    agents.pop(turn.agent, None)
                    contexts.setdefault(turn.agent, RemoteContext(link, turn.agent, turn.spawn))
                context, frame = contexts[turn.agent], lockstep.Done()
                context.now = turn.now
                try:
                    if turn.agent not in agents:
                        agents[turn.agent] = build(context.role)
                    await _take(agents[turn.agent], context, turn)
                except Reject as reason:
                    frame = lockstep.Done(rejected=str(reason))
                except (Exception, SystemExit) as error:
                    sys.excepthook(type(error), error, error.__traceback__)
                    frame = lockstep.Done(crashed=explain(error))
        except _Over as over:
            return None if contexts else str(over)


async def _take(agent: Agent, context: RemoteContext, turn: lockstep.Turn) -> None:
    if message := turn.message:
        await agent.on_message(context, Message(message.id, message.sender, message.kind, message.body))
    elif turn.timer:
        await agent.on_timer(context, turn.timer.name, turn.timer.data)
    else:
        await agent.on_start(context)


def run_guest(build: Callable[[str], Agent], explain: Callable[[BaseException], str] = describe) -> NoReturn:
    """Play what the environment's token is good for, then exit."""
    if URL_VARIABLE not in os.environ or "TOKEN" not in os.environ:
        sys.exit(
            f"town: {URL_VARIABLE} and TOKEN must be set. Start this with `town run --agent NAME=cmd:...`."
        )
    try:
        problem = trio.run(play_turns, os.environ[URL_VARIABLE], os.environ["TOKEN"], build, explain)
    except LinkClosed as error:
        problem = str(error)
    sys.exit(problem and f"town: {printable(problem)}")


def join_lab(make_agent: Callable[[], Agent]) -> NoReturn:
    """Be the program behind `--agent NAME=cmd:...` or `external`."""
    run_guest(lambda _role: make_agent())
