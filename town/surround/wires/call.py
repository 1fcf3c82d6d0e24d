"""A call of the agent's, in no protocol's terms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from protocol.records import Json
from town.surround.wires.messages import Refusal, Request, Response
from town.surround.wires.models import Prompt


@dataclass(frozen=True, kw_only=True)
class Call:
    place: str
    """A tool's name, a route or `model`: what a fault is aimed at."""
    via: str
    request: Request
    encode: Callable[[Any], Response]
    """Turns a result, or a model's turn, into the reply."""
    refuse: Callable[[Refusal, str], Response]
    arguments: Json = field(default_factory=dict)
    effect: bool = False
    writes: bool = False
    """Whether it changes something, and yet is safe to repeat."""
    key: str | None = None
    """A call that repeats it has no effect."""
    guess: Callable[[], Any] = dict
    """A plausible result, for when the profile gives none."""
    prompt: Prompt | None = None
    head: Response | None = None
    """What a real server sends before it starts on the call, if anything."""
    problem: str = ""
    """Why no server would accept it."""
    bears_token: bool = False
    """Whether it carries an access token that Town gave out."""
    price: float = 0
    """What was paid for it in a recording."""
    own_faults: Mapping[str, Callable[[], Response]] = field(default_factory=dict)
    """The faults that only its protocol has, each with its reply."""


class Wire(Protocol):
    """One protocol, for one trial. It may remember sessions."""

    def read(self, request: Request) -> Call | Response | None:
        """None if the request is not its own, and a response if there is nothing in it to judge."""

    def forget(self) -> None:
        """Its server has restarted."""
