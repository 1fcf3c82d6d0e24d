"""How an operation is turned down, and how a run is cut short."""

from typing import Literal

from town.agents.api import Reject
from town.base.text import printable

Cause = Literal["agent", "plugin", "steps", "timeout", "town"]


class Denied(Reject):
    """The town turned an operation down. Uncaught, it ends the turn as `Reject` does."""


class AgentCrashed(Exception):
    """Its text says what the agent raised, and where."""


class RunStopped(BaseException):
    """The run cannot go on. It is no `Exception`, so that an agent's broad handler lets it through."""

    def __init__(self, cause: Cause, subject: str, problem: str) -> None:
        super().__init__(problem)
        self.cause = cause
        self.subject = subject


def describe(error: BaseException) -> str:
    """One bounded line."""
    return printable(" ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split()))[:300]
