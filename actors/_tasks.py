"""Nurseries for tasks that only serve the block that started them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_background() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks are cancelled when the block ends.

    A lone exception comes out as itself, not in a group, so callers can catch it by type.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
        return
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        only = group.exceptions[0]
    raise only


@asynccontextmanager
async def open_shielded_background() -> AsyncIterator[trio.Nursery]:
    """As `open_background`, but the tasks outlive a cancellation until the block has cleaned up."""

    async def hold() -> None:
        with shield:
            async with open_background() as inner:
                hand_over.send_nowait(inner)
                await trio.sleep_forever()

    shield = trio.CancelScope(shield=True)
    # Not `nursery.start`: when cancelled, that waits for the task, which the shield keeps alive.
    hand_over, handed = trio.open_memory_channel[trio.Nursery](1)
    async with open_background() as outer:
        try:
            outer.start_soon(hold)
            yield await handed.receive()
        finally:
            shield.shield = False
