"""What the scheduler and `take_turns` share: running turns in a task that belongs to no actor."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import trio

from actors._child import State
from actors._isolation import Steps, is_failure, resume

if TYPE_CHECKING:
    from actors._ref import Ref

SLICE_S = 0.002
"""How long turns may keep sockets and timers waiting."""

OVER = object()
"""What a turn's first step gives if the turn did not wait."""


class Shift:
    """A run of turns under one cancel scope. It ends with the first turn that fails or is cut short."""

    __slots__ = ("_cancel", "ref", "scope")

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self.ref: Ref[Any, Any] | None = None
        """Whose turn it is, or whose turn ended the shift."""
        self._cancel = self.scope.cancel

    async def work(self, turns: Awaitable[None]) -> None:
        """Run `turns`, which sets `self.ref` during each one."""
        try:
            with self.scope:
                await turns
            # In any other state, it was a kill or a stop that cut the turn short.
            if self.ref is not None and self.ref.state is State.RUNNING:
                self.ref._crash(self.ref._overrun())
        except BaseException as error:
            if self.ref is None or not is_failure(error):
                raise
            self.ref._crash(self.ref._as_miss_if_late(error))
        finally:
            if self.ref is not None:
                self.ref._after_turns()

    async def sit_through(
        self, ref: Ref[Any, Any], run: Callable[..., Any], steps: Steps[Any], wait: object
    ) -> bool:
        """Finish a turn that has begun to wait. False means that the scope is spent."""
        alarms, ref._waiting_turn = ref._scheduler.alarms, self.scope
        alarm = alarms.set(ref._due, self._cancel)
        try:
            await resume(run, steps, wait)
        finally:
            alarms.clear(alarm)
        return not self.scope.cancel_called
