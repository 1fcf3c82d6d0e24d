"""Turns in an order that the caller chooses."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import trio

from actors._child import State
from actors._ref import Ref
from actors._shift import OVER, SLICE_S, Shift

Turn = tuple[Ref[Any, Any], object]

_RUNNING = State.RUNNING


async def take_turns(turns: Iterable[Turn]) -> None:
    """Give each actor its message, strictly one after another, in the calling task.

    The next pair is drawn only when the turn before it, and any restart that it caused, is over.
    So the order depends on `turns` alone and never on Trio's scheduler, which is what a seeded
    simulation needs. An actor that has ended for good is passed over. These actors must get no
    messages by `tell` or `ask` meanwhile. Raises `BadMessage`.
    """
    remaining = iter(turns)
    while True:
        shift = Shift()
        await shift.work(take_until_spent(shift, remaining))
        if shift.ref is None:
            return
        await _recovery_of(shift.ref)


async def take_until_spent(shift: Shift, turns: Iterator[Turn]) -> None:
    clock = trio.lowlevel.current_clock().current_time
    slice_ends = clock() + SLICE_S
    for ref, message in turns:
        if ref.state is not _RUNNING:
            await _recovery_of(ref)
        if (actor := ref._actor) is None:
            continue
        copy, shift.ref = ref._messages.copy(message), ref
        ref._due = clock() + ref._limits.deadline_s
        steps = actor.receive(copy).__await__()
        waits = (wait := ref._context.run(next, steps, OVER)) is not OVER
        if waits and not await shift.sit_through(ref, ref._context.run, steps, wait):
            return
        due = ref._due  # Only now, since the turn may have suspended it.
        if waits:
            ref._after_turns()
        if (now := clock()) >= due:
            ref._crash(ref._overrun())
        shift.ref, ref._due = None, math.inf
        if ref.state is not _RUNNING:
            await _recovery_of(ref)
        if now > slice_ends:
            await trio.lowlevel.checkpoint()
            slice_ends = clock() + SLICE_S


async def _recovery_of(ref: Ref[Any, Any]) -> None:
    if ref._parent is not None:
        await ref._parent.settled()
