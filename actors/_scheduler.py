"""Runs actors' turns without giving each actor a task.

Most handlers finish without waiting, so one task runs turn after turn with no task switch and no
timer. Only when a handler does wait is its deadline armed; that task then stays with the handler,
and another takes over the ready queue. An idle actor costs no task at all.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

import trio
from trio.lowlevel import Abort, Task, reschedule, wait_task_rescheduled

from actors._alarms import Alarms
from actors._isolation import is_failure
from actors._shift import OVER, SLICE_S, Shift

if TYPE_CHECKING:
    from actors._ref import Ref

# Starting a task costs as much as ten turns, so this many are kept for handlers that wait.
_SPARES_MAX = 256


class Scheduler:
    def __init__(self, nursery: trio.Nursery, on_interrupt: Callable[[BaseException], None]) -> None:
        self.nursery = nursery
        self.context = copy_context()
        """Each instance of an actor starts with a copy of this."""
        self.now = trio.lowlevel.current_clock().current_time
        self.alarms = Alarms()
        self.ready: deque[Ref[Any, Any]] = deque()
        self.staffed = False
        """Whether some task will look at `ready` before it waits for anything."""
        self.spares: dict[Task, None] = {}
        self._on_interrupt = on_interrupt
        nursery.start_soon(self.alarms.ring)

    def submit(self, ref: Ref[Any, Any]) -> None:
        self.ready.append(ref)
        if not self.staffed:
            self.staff()

    def staff(self) -> None:
        """Find a task for the ready queue, if it needs one."""
        self.staffed = bool(self.ready)
        if not self.staffed:
            return
        if self.spares:
            reschedule(self.spares.popitem()[0])
        else:
            self.context.run(self.nursery.start_soon, _Worker(self).run)

    def contain(self, ref: Ref[Any, Any], error: BaseException) -> None:
        """Make what an actor's code raised that actor's crash, unless the whole tree is being cancelled.

        A Ctrl-C or an exit also goes to the tree's owner, so that the other actors can still wind down.
        """
        interrupts = BaseExceptionGroup("", [error]).subgroup((KeyboardInterrupt, SystemExit))
        if interrupts is not None:
            error = interrupts
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            self._on_interrupt(error)
        elif not is_failure(error):
            raise error
        ref._crash(error)


class _Worker(Shift):
    """A task that serves the ready queue whenever it is not waiting with a handler."""

    __slots__ = ("_context", "_on_duty", "_scheduler", "_task")

    _context: Context
    _task: Task

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._on_duty = True
        """Whether this is the task that `Scheduler.staffed` means."""

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        self._task = trio.lowlevel.current_task()
        try:
            await self.work(self._serve())
        except BaseException as error:
            if self.ref is None:
                raise
            self._scheduler.contain(self.ref, error)
        finally:
            self._hand_over()

    async def _serve(self) -> None:
        ready, spares = self._scheduler.ready, self._scheduler.spares
        while True:
            slice_ends = perf_counter() + SLICE_S
            while ready and self._on_duty:
                ref = self.ref = ready.popleft()
                steps = ref._drain().__await__()
                if (wait := ref._context.run(next, steps, OVER)) is not OVER:
                    self._context = ref._context
                    self._hand_over()
                    if not await self.sit_through(ref, self._step, steps, wait):
                        return
                    del self._context
                    slice_ends = perf_counter() + SLICE_S
                self.ref = None
                ref._after_turns()
                del ref, steps, wait  # A parked task must not keep its last actor alive.
                if ready and self._on_duty and perf_counter() > slice_ends:
                    await trio.lowlevel.checkpoint()
                    slice_ends = perf_counter() + SLICE_S
            self._hand_over()
            if len(spares) >= _SPARES_MAX:
                return
            spares[self._task] = None
            await wait_task_rescheduled(self._leave_spares)
            self._on_duty = True

    def _step(self, step: Callable[[Any], object], sent: object) -> object:
        """Resume a handler. If it now ends, this task serves those that it told, and no other is woken."""
        if not self._scheduler.staffed:
            self._on_duty = self._scheduler.staffed = True
        wait = self._context.run(step, sent)
        self._hand_over()
        return wait

    def _hand_over(self) -> None:
        if self._on_duty:
            self._on_duty = False
            self._scheduler.staff()

    def _leave_spares(self, _raise_cancel: object) -> Abort:
        del self._scheduler.spares[self._task]
        return Abort.SUCCEEDED
