"""The actor that stands for one agent, wherever the agent itself runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import trio

from actors import Actor, Ref
from town.agents.api import Agent, Message, Reject
from town.lab.context import LabContext
from town.lab.timers import Timer

_NOT_THE_AGENTS = (trio.Cancelled, KeyboardInterrupt, GeneratorExit, BaseExceptionGroup)

Turn = Message | Timer | None
"""None is an agent's first turn."""


class Referee(Protocol):
    def rejected(self, name: str, turn: Turn, rejection: Reject) -> None: ...

    def failed(self, name: str, error: BaseException) -> Exception | None:
        """Judge what a turn raised. The answer is what the supervisor should see, unless the run is over."""


class Resident:
    """What outlives an agent's crashes."""

    __slots__ = ("build", "context", "crashes", "outages", "overdue", "ref")

    ref: Ref[Any, None]

    def __init__(self, context: LabContext, build: Callable[[], Agent]) -> None:
        self.context = context
        self.build = build
        self.outages = 0
        """How many crashes and pauses it is in."""
        self.crashes = 0
        self.overdue: list[object] = []
        """The timeline's items that wait for its outages to end."""


class AgentActor(Actor[Turn, None]):
    encoding = "json"

    def __init__(self, resident: Resident, referee: Referee) -> None:
        self._resident = resident
        self._context = resident.context
        self._referee = referee
        self._agent: Agent | None = None

    async def receive(self, turn: Turn, /) -> None:
        try:
            if self._agent is None:
                self._agent = self._resident.build()
            if type(turn) is Message:
                await self._agent.on_message(self._context, turn)
            elif type(turn) is tuple:
                await self._agent.on_timer(self._context, *turn)
            else:
                await self._agent.on_start(self._context)
        except Reject as rejection:
            self._referee.rejected(self._context.name, turn, rejection)
        except BaseException as error:
            if isinstance(error, _NOT_THE_AGENTS) and not isinstance(error, Exception):
                raise
            if crash := self._referee.failed(self._context.name, error):
                raise crash from None
