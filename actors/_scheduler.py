"""Runs actors' turns without giving each actor a task.

Most handlers finish without waiting, so one task runs turn after turn with no task switch and no
timer. Only when a handler does wait is its deadline armed; that task then stays with the handler,
and another takes over the ready queue. An idle actor costs no task at all.
"""

from __future__ import annotations

import math
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

import trio

from actors._child import State
from actors._errors import DeadlineExceeded

if TYPE_CHECKING:
    from actors._ref import Ref

# How long turns may keep sockets and timers waiting.
_SLICE_S = 0.002


class Shift:
    """A run of turns under one cancel scope, which is armed only for a turn that waits."""

    __slots__ = ("_on_wait", "ref", "scope", "waited")

    def __init__(self, on_wait: Callable[[], object] = lambda: None) -> None:
        self.scope = trio.CancelScope()
        self.ref: Ref[Any, Any] | None = None
        self.waited = False
        self._on_wait = on_wait

    async def work(self, turns: Coroutine[Any, Any, None]) -> None:
        """Run `turns`, which sets `self.ref` during each one, until it returns or a turn is cut short."""
        try:
            with self.scope:
                await self._watch(turns)
            # In any other state, it was a kill or a stop that cut the turn short.
            if (ref := self.ref) is not None and ref.state is State.RUNNING:
                limit_s = ref._limits.deadline_s
                ref._crash(DeadlineExceeded(f"{ref.name} took over {limit_s:g} s on a message"))
        finally:
            if self.ref is not None:
                self.ref._after_turns()

    def disarm(self) -> bool:
        """End a turn that waited. False means that the scope is spent and the shift must end."""
        self.waited = False
        self.scope.deadline = math.inf
        return not self.scope.cancel_called

    @types.coroutine
    def _watch(self, turns: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
        """Await `turns`, passing its waits on to Trio and noticing those made inside a handler."""
        resumed_with = None
        try:
            while True:
                wait = turns.send(resumed_with)
                if self.ref is not None and not self.waited:
                    self._arm(self.ref)
                resumed_with = yield wait
        except StopIteration:
            return

    def _arm(self, ref: Ref[Any, Any]) -> None:
        self.waited = True
        self.scope.relative_deadline = ref._limits.deadline_s
        ref._waiting_turn = self.scope
        self._on_wait()


class Scheduler:
    def __init__(self, nursery: trio.Nursery, on_interrupt: Callable[[BaseException], None]) -> None:
        self.nursery = nursery
        self._on_interrupt = on_interrupt
        self._ready: deque[Ref[Any, Any]] = deque()
        self._staffed = False
        self._spare = trio.lowlevel.ParkingLot()

    def submit(self, ref: Ref[Any, Any]) -> None:
        self._ready.append(ref)
        if not self._staffed:
            self._staff()

    def _staff(self) -> None:
        self._staffed = bool(self._ready)
        if self._staffed and not self._spare.unpark():
            self.nursery.start_soon(self._work)

    def interrupt(self, ref: Ref[Any, Any], group: BaseExceptionGroup[BaseException]) -> None:
        """Hand a Ctrl-C or an exit to the tree's owner, so that the other actors can still wind down."""
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        self._on_interrupt(first)
        ref._crash(first)

    @trio.lowlevel.enable_ki_protection
    async def _work(self) -> None:
        shift = Shift(on_wait=self._staff)
        try:
            await shift.work(self._serve(shift))
        except* (KeyboardInterrupt, SystemExit) as group:
            assert shift.ref is not None, "only a handler can be interrupted"
            self.interrupt(shift.ref, group)
            if not shift.waited:
                self._staff()

    async def _serve(self, shift: Shift) -> None:
        ready = self._ready
        while True:
            slice_ends = perf_counter() + _SLICE_S
            while ready and perf_counter() < slice_ends:
                ref = shift.ref = ready.popleft()
                await ref._drain(shift)
                shift.ref = None
                ref._after_turns()
                del ref  # A parked task must not keep its last actor alive.
                if shift.waited:
                    break
            if shift.waited:
                # The queue went to another task when this one began to wait.
                if not shift.disarm() or self._spare:
                    return
                await self._spare.park()
            elif ready:
                await trio.lowlevel.checkpoint()
            else:
                self._staffed = False
                if self._spare:
                    return
                await self._spare.park()


async def take_turns(turns: Iterable[tuple[Ref[Any, Any], object]]) -> None:
    """Give each actor its message, strictly one after another, in the calling task.

    The next pair is drawn only when the turn before it, and any restart that it caused, is over.
    So the order depends on `turns` alone and never on Trio's scheduler, which is what a seeded
    simulation needs. An actor that has ended for good is passed over. These actors must get no
    messages by `tell` or `ask` meanwhile. Raises `BadMessage`.
    """
    remaining = iter(turns)
    while True:
        shift = Shift()
        await shift.work(_take_until_spent(shift, remaining))
        if not shift.scope.cancel_called:
            return
        if shift.ref is not None:
            await _recovery_of(shift.ref)


async def _take_until_spent(shift: Shift, turns: Iterator[tuple[Ref[Any, Any], object]]) -> None:
    slice_ends = perf_counter() + _SLICE_S
    for ref, message in turns:
        if ref.state is not State.RUNNING:
            await _recovery_of(ref)
        if (actor := ref._actor) is None:
            continue
        copy = ref._messages.copy(message)
        shift.ref = ref
        try:
            await actor.receive(copy)
        except Exception as error:
            ref._crash(error)
        if shift.waited:
            if not shift.disarm():
                await trio.lowlevel.checkpoint()
            ref._after_turns()
        shift.ref = None
        if ref.state is not State.RUNNING:
            await _recovery_of(ref)
        if perf_counter() > slice_ends:
            await trio.lowlevel.checkpoint()
            slice_ends = perf_counter() + _SLICE_S


async def _recovery_of(ref: Ref[Any, Any]) -> None:
    if ref._parent is not None:
        await ref._parent.settled()
