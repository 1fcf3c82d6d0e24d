"""The one agent API. The same class runs on the Track, in the Lab and behind a WebSocket.

```python
class Seller(Agent):
    async def handle_quote_request(self, ctx: Context, message: Message) -> None:
        total = message.body["quantity"] * message.body["unit_price_cents"]
        await ctx.reply(message, "quote_response", {"total_cents": total})
```

An agent acts in turns, one at a time. It takes time, randomness and ids from its context, and
keeps whatever must survive a crash in the context's memory: a restart builds a new instance.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from functools import lru_cache
from random import Random
from typing import Any

from msgspec import Struct

from protocol.records import Json


class Message(Struct, frozen=True):
    id: str
    sender: str
    kind: str
    body: Json


class Reject(Exception):
    """Raise this from a handler to turn a message down for good. Its text is recorded as the reason."""


class Context(ABC):
    """An agent's whole view of its town."""

    name: str
    config: Json
    """The run's task on the Track; the agent's `config` in the Lab."""

    @property
    @abstractmethod
    def now(self) -> float:
        """Seconds: Unix time on the Track, logical time in the Lab."""

    @property
    @abstractmethod
    def random(self) -> Random:
        """This agent's own stream of randomness."""

    def new_id(self, prefix: str = "id") -> str:
        return f"{prefix}-{self.random.getrandbits(64):016x}"

    @abstractmethod
    async def send(self, to: str, kind: str, body: Json, *, message_id: str | None = None) -> str:
        """Send a message, and return its id."""

    async def reply(self, message: Message, kind: str, body: Json) -> str:
        """Send to the message's sender, with `request_id` in the body naming that message."""
        return await self.send(message.sender, kind, {"request_id": message.id, **body})

    @abstractmethod
    async def find(self, capability: str) -> list[str]:
        """The names of the agents that offer a capability."""

    @abstractmethod
    async def after(self, delay_s: float, timer: str, data: Any = None) -> None:
        """Have the agent's `timer_<timer>(ctx, data)` called after the delay. `data` is JSON."""

    @abstractmethod
    async def remember(self, key: str, value: Any) -> None:
        """Keep a JSON value, across crashes too."""

    @abstractmethod
    async def recall(self, key: str, default: Any = None) -> Any:
        """A copy of what was remembered under `key`."""

    @abstractmethod
    async def note(self, **facts: Any) -> None:
        """Put the agent's own account of this turn on record."""

    @abstractmethod
    async def finish(self) -> None:
        """End this agent's part in the run once the turn is over."""


class Agent:
    """Add `async def handle_<kind>(self, ctx, message)` for each kind of message that it takes.

    In the method's name, `_` stands for any character of the kind that a name cannot hold.
    """

    async def on_start(self, ctx: Context) -> None:
        """The agent's first turn. It is not repeated after a restart."""

    async def on_message(self, ctx: Context, message: Message) -> None:
        """Pass the message to its handler, or reject a kind that has none."""
        handler = getattr(self, _handler_name(message.kind), None)
        if handler is None:
            raise Reject(f"{ctx.name} does not handle this kind of message")
        await handler(ctx, message)

    async def on_timer(self, ctx: Context, timer: str, data: Any) -> None:
        await getattr(self, f"timer_{timer}")(ctx, data)


@lru_cache(maxsize=1024)
def _handler_name(kind: str) -> str:
    return "handle_" + re.sub(r"\W", "_", kind)
