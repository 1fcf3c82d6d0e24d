"""What the stock roles share: requests that are repeated until they are answered."""

from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from protocol.records import Json
from town.agents.api import Agent, Context, Message, Reject
from town.lab.faults import TIME_MAX

T = TypeVar("T")

Cents = Annotated[int, Meta(ge=0)]
Text = Annotated[str, Meta(min_length=1, max_length=100)]
Wait = Annotated[float, Meta(ge=0.001, le=TIME_MAX)]

# By then every agent has published its card.
OPENING_S = 0.5
RETRY_S = 1.5
_RETRY_MAX_S = 6.0


class Settings(Struct, kw_only=True):
    """What every role accepts."""

    balance_cents: Cents = 0


class ReliableAgent(Agent):
    """Adds at-least-once requests. Whoever takes one must `reply` to every copy, and act on only one."""

    async def request(self, ctx: Context, to: str, kind: str, body: Json, retry_s: float = RETRY_S) -> None:
        """Send, and send again under the same id, ever more slowly, until a reply has been handled."""
        message_id = await ctx.send(to, kind, body)
        await ctx.after(retry_s, "resend", [to, kind, body, message_id, retry_s])

    async def timer_resend(self, ctx: Context, data: list[Any]) -> None:
        to, kind, body, message_id, waited_s = data
        if not await ctx.recall(f"answered/{to}/{message_id}"):
            await ctx.send(to, kind, body, message_id=message_id)
            wait_s = max(waited_s, min(2 * waited_s, _RETRY_MAX_S))
            await ctx.after(wait_s, "resend", [to, kind, body, message_id, wait_s])

    async def on_message(self, ctx: Context, message: Message) -> None:
        await super().on_message(ctx, message)
        if request_id := message.body.get("request_id"):
            await ctx.remember(f"answered/{message.sender}/{request_id}", True)

    async def handle_ack(self, ctx: Context, message: Message) -> None:
        """The reply to a request that needs no other."""


async def first_time(ctx: Context, key: str) -> bool:
    """True once for each key, across restarts too."""
    if await ctx.recall(key):
        return False
    await ctx.remember(key, True)
    return True


def read(message: Message, key: str, kind: type[T]) -> T:
    """One field of the body. Rejects the message unless it is there and of that type."""
    value = message.body.get(key)
    if type(value) is not kind:
        raise Reject(f"{key} must be of type {kind.__name__}")
    return value
