"""What keeps one actor's code from reaching another's, though they share tasks."""

import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from typing import Any, TypeVar

import trio

T = TypeVar("T")

Steps = Generator[Any, Any, T]
"""A coroutine as its driver sees it: each step ends in something for Trio to wait for."""

_NOT_FAILURES = (trio.Cancelled, KeyboardInterrupt, SystemExit, GeneratorExit)


@types.coroutine
def within(context: Context, work: Awaitable[T]) -> Steps[T]:
    """Await `work` with the context variables of `context`."""
    steps = work.__await__()
    try:
        wait = context.run(steps.send, None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    return (yield from resume(context.run, steps, wait))


@types.coroutine
def resume(run: Callable[..., Any], steps: Steps[T], wait: object) -> Steps[T]:
    """Await the rest of a coroutine whose last step ended in `wait`, taking each step through `run`."""
    step: Callable[[Any], Any]
    while True:
        try:
            step, sent = steps.send, (yield wait)
        except BaseException as error:  # Trio's answer to something of asyncio's, meant for its awaiter.
            step, sent = steps.throw, error
        try:
            wait = run(step, sent)
        except StopIteration as stop:
            result: T = stop.value
            return result


def is_failure(error: BaseException) -> bool:
    """Whether this concerns only the actor that raised it. Not all are an `Exception`: asyncio's are not."""
    return BaseExceptionGroup("", [error]).subgroup(_NOT_FAILURES) is None
