"""A difficult model: its API works, and what it says does not."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from town.agents.models.chat import Assistant
from town.surround.faults.action import Action, Exchange
from town.surround.wires.messages import Response

BADLY = "answers badly"
UNKNOWN_TOOL = "no_such_tool"
"""The name that a model makes up. No service has it either."""


def _says(turn: Callable[[Exchange], Assistant]) -> Callable[[Exchange], Awaitable[Response]]:
    async def spoil(call: Exchange) -> Response:
        return call.saying(turn(call))

    return spoil


def _one_call(call: Exchange, **changes: object) -> Assistant:
    first = [*call.intended().calls, *call.every_tool().calls][:1]
    return Assistant(calls=[replace(it, **changes) for it in first]) if first else call.intended()


def _calls(call: Exchange, most: int | None = None) -> Assistant:
    """A model that is offered no tools can only answer."""
    calls = call.every_tool().calls[:most]
    return Assistant(calls=calls) if calls else call.intended()


def _cut_short(call: Exchange) -> Assistant:
    text = call.intended().text or "Let me think about this step by step. First I need to"
    return Assistant(text[: len(text) // 2].rpartition(" ")[0], cut_short=True)


async def _overflow(call: Exchange) -> Response:
    return call.refusal("context_overflow", "The prompt is too long for this model's context window.")


def _action(story: str, trouble: str, turn: Callable[[Exchange], Assistant], **more: bool) -> Action:
    return Action(story, ("model",), "before", trouble, _says(turn), **more)  # type: ignore[arg-type]


ACTIONS = {
    "broken_call": _action(
        "{who} answers {call} with a broken tool call", BADLY, lambda it: _one_call(it, arguments=None)
    ),
    "unknown_tool": _action(
        "{who} answers {call} by calling a tool that does not exist",
        BADLY,
        lambda it: _one_call(it, name=UNKNOWN_TOOL),
    ),
    "parallel": _action(
        "{who} answers {call} by calling every tool at once",
        "calls tools at once",
        _calls,
    ),
    "empty_answer": _action(
        "{who} answers {call} with nothing", "stops short", lambda _: Assistant(), arguable=True
    ),
    "cut_short": _action(
        "{who} runs out of tokens in its answer to {call}", "stops short", _cut_short, arguable=True
    ),
    "never_stop": _action(
        "from {call} on, {who} never stops calling a tool",
        "never stops",
        lambda it: _calls(it, 1),
        lasts=True,
    ),
    "context_overflow": Action("{who} refuses {call} as too long", ("model",), "before", "fails", _overflow),
}
