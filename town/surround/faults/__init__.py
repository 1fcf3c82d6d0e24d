"""A *fault* is a place, a count and an *action*. An action has its *moment*, and is one entry in a table."""

from typing import Annotated

from msgspec import Meta, Struct

from town.base.shapes import ShapeError
from town.base.text import unknown
from town.surround.faults import callers, models, peers, replies, services
from town.surround.faults.action import HANDSHAKES, MODEL, Action, Target

__all__ = ["ACTIONS", "HANDSHAKES", "MODEL", "Action", "Fault"]

ACTIONS: dict[str, Action] = (
    services.ACTIONS | replies.ACTIONS | models.ACTIONS | callers.ACTIONS | peers.ACTIONS
)


class Fault(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    action: Annotated[str, Meta(extra_json_schema={"enum": list(ACTIONS)})]
    at: str = ""
    """A tool, a route, or `model`. Without it, the fault strikes once the agent has answered."""
    nth: Annotated[int, Meta(ge=1)] = 1
    """Which call to it, or which answer, counting from 1."""
    lasting: bool = False
    """Whether later calls meet the fault too, until the agent has answered."""
    at_start: bool = False
    """Whether it strikes a call that the agent makes before it is asked anything."""

    def __post_init__(self) -> None:
        if self.action not in ACTIONS:
            raise ShapeError(("action",), unknown("action", self.action, ACTIONS))
        target: Target = "model" if self.at == MODEL else "tool" if self.at else "between"
        if target == "between" and target not in self.kind.targets:
            raise ShapeError((), f'"at" is missing. Name a tool, or {MODEL}.')
        if target not in self.kind.targets:
            fitting = ", ".join(name for name, action in ACTIONS.items() if target in action.targets)
            who = "the model" if target == "model" else "a tool"
            raise ShapeError(("action",), f"{who} has no such fault. Use one of: {fitting}.")
        if self.lasting and self.kind.once:
            raise ShapeError(("lasting",), f"{self.action} happens once. Leave this out.")

    @property
    def kind(self) -> Action:
        return ACTIONS[self.action]

    @property
    def who(self) -> str:
        return "the model" if self.at == MODEL else self.at

    @property
    def trouble(self) -> str:
        """As in "the model is silent"."""
        return f"{'the agent' if self.kind.interfere else self.who or 'a service'} {self.kind.trouble}"

    def __str__(self) -> str:
        if not self.at:
            return self.kind.between
        call = f"call {self.nth}{' and every later one' * self.lasting}{' at start-up' * self.at_start}"
        return self.kind.story.format(who=self.who, call=call)
