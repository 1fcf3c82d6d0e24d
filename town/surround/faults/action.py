"""What a fault can do, and what it has to do it with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from protocol.records import Json
from town.agents.models.chat import Assistant
from town.surround.wires.messages import Refusal, Response

MODEL = "model"
"""The model's name in faults and events, which no tool may take."""
HANDSHAKES = ("initialize", "tools/list", "agent-card")
"""Places whose calls are counted from the agent's start."""

Target = Literal["tool", "model", "between"]
"""`between` is no call at all: it is once the agent has answered."""
Moment = Literal["before", "after", "within"]
"""Before the call takes effect, after it, or within its reply."""


class HangUp(Exception):
    """The call's connection must be closed now."""


class Exchange(Protocol):
    """One call that the agent is waiting on."""

    async def take_effect(self) -> Response:
        """Carry the call out, the first time that this is asked, and return its true reply."""

    def refusal(self, why: Refusal, message: str) -> Response:
        """An error in the form that the call's protocol has for it."""

    def own_fault(self, action: str) -> Response:
        """The reply that the call's protocol has for it."""

    def intended(self) -> Assistant:
        """For the model: what it would say."""

    def saying(self, turn: Assistant) -> Response:
        """For the model: a reply with this turn instead."""

    def every_tool(self) -> Assistant:
        """For the model: a call to each tool that it would use."""

    async def send_part(self, reply: Response) -> None:
        """Send it up to its middle."""

    async def send_nothing_new(self) -> None:
        """Send bytes that keep the connection alive and carry no meaning."""

    async def hold(self, seconds: float = ...) -> bool:
        """Wait on the agent's clock. False if the faults were lifted first."""

    async def until_retried(self) -> None:
        """Wait until another call to the same place has been answered."""

    def lose_services(self, *, for_good: bool) -> None:
        """Drop every connection to them, and forget their sessions."""

    def expire_tokens(self) -> None: ...


class Caller(Protocol):
    """What Town can do to the agent from the front. Each returns False if it could not be done."""

    async def resend(self) -> bool: ...

    async def cancel(self) -> bool: ...

    async def hang_up(self) -> bool: ...

    async def overlap(self) -> bool: ...

    async def kill(self) -> bool: ...

    async def terminate(self) -> bool: ...


@dataclass(frozen=True)
class Action:
    story: str
    """With `{who}` and `{call}` to fill in."""
    targets: tuple[Target, ...]
    moment: Moment
    trouble: str
    """Completes "when the tool ...". Faults that share it most often show the same bug."""
    spoil: Callable[[Exchange], Awaitable[Response]] | None = None
    """Gives the reply in place of the true one, or raises `HangUp`."""
    interfere: Callable[[Caller], Awaitable[bool]] | None = None
    """Done while the true reply is held."""
    between: str = ""
    """The story when it strikes no call."""
    once: bool = False
    """Whether it makes no sense for it to last."""
    lasts: bool = False
    """Whether it always does."""
    arguable: bool = False
    """Whether passing the trouble on is a risk, and no failure."""
    is_own: bool = False
    """Whether it needs a call that lists it among its own faults."""
    tried_at: Callable[[Json], bool] = lambda call: False
    """Given a call's recorded detail, whether a search tries it there. `reference.py` places those that
    depend on the calls around it."""
