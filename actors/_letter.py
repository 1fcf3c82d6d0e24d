"""A message together with the way back to whoever is waiting for its answer."""

from collections.abc import Callable
from typing import Generic, TypeVar

import trio

from actors._codec import Codec
from actors._errors import ActorError

M = TypeVar("M")
R = TypeVar("R")


class Letter(Generic[M, R]):
    __slots__ = ("_answer", "_asker", "_error", "_on_answer", "_replies", "awaited", "message", "opened")

    _answer: R

    def __init__(self, message: M, replies: Codec, *, awaited: bool) -> None:
        self.message = message
        self.awaited = awaited
        """False for a `tell`, once answered, and once the asker has given up."""
        self.opened = False
        self._replies = replies
        self._asker: trio.lowlevel.Task | None = None
        self._error: ActorError | None = None
        self._on_answer: Callable[[Letter[M, R]], None] | None = None
        """Called in place of waking an asker."""

    def reply(self, answer: R) -> None:
        """Answer the asker, if one still waits. Raises `BadMessage` for an answer of the wrong type."""
        if self.awaited:
            self._answer = self._replies.copy(answer)
            self._wake()

    def fail(self, error: ActorError) -> None:
        """Make the ask raise `error`, if the asker still waits."""
        if self.awaited:
            self._error = error
            self._wake()

    async def wait(self) -> R:
        if self.awaited:
            self._asker = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._abandon)
        return self.outcome()

    def outcome(self) -> R:
        if self._error is not None:
            raise self._error
        return self._answer

    def _wake(self) -> None:
        asker, self._asker, self.awaited = self._asker, None, False
        if asker is not None:
            trio.lowlevel.reschedule(asker)
        elif self._on_answer is not None:
            self._on_answer(self)

    def _abandon(self, _raise_cancel: object) -> trio.lowlevel.Abort:
        self._asker, self.awaited = None, False
        return trio.lowlevel.Abort.SUCCEEDED
