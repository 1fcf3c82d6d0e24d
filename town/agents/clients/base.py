"""What a client does, whatever the wire."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import trio
from msgspec import Struct

from protocol import mailbox as m
from protocol.operations import Operation
from protocol.refusals import Refused
from town.base.errors import TownError

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")

PATIENCE_S = 30.0
"""How long a client keeps trying a town that has gone away."""


class Unreachable(TownError):
    """The town did not answer. The call may or may not have taken effect."""


@dataclass(frozen=True)
class Keys:
    """Which run a client talks to, and what it shows."""

    run_id: str = ""
    admin_token: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)

    def headers(self) -> dict[str, str]:
        headers = {"X-Town-Admin": self.admin_token, "Authorization": self.bearer and f"Bearer {self.bearer}"}
        return {name: value for name, value in headers.items() if value}


def pauses() -> Iterator[float]:
    """Growing waits between tries, until patience runs out."""
    give_up_at, pause_s = trio.current_time() + PATIENCE_S, 0.02
    while trio.current_time() < give_up_at:
        yield pause_s
        pause_s = min(2 * pause_s, 0.5)


class Client(ABC):
    """It rides out a restart of the daemon: a call that is safe to repeat is sent again."""

    async def call(self, operation: Operation[Q, A], request: Q) -> A:
        """Raises `Refused` or `Unreachable`. If cancelled, the call may still take effect."""
        waits = pauses()
        while True:
            try:
                return await self._exchange(operation, request)
            except Refused as refusal:
                harmless = operation.repeatable or refusal.code == "rate_limited"
                if not (refusal.kind.retry and harmless and (pause_s := next(waits, 0))):
                    raise
            await trio.sleep(pause_s)

    @abstractmethod
    async def join(self, request: m.Join) -> m.Joined:
        """Enter the run. Later calls are made in that session."""

    @abstractmethod
    async def receive(self, window: int = 1) -> list[m.Claim]:
        """Wait for work, holding at most `window` claims. A claim that is lost by cancellation lapses."""

    @abstractmethod
    async def _exchange(self, operation: Operation[Q, A], request: Q) -> A: ...
