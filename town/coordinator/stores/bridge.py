"""Database drivers need asyncio, so they run on one private thread that Trio tasks can call into."""

import asyncio
import threading
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import trio

T = TypeVar("T")


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._token = trio.lowlevel.current_trio_token()

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Await a coroutine on the asyncio thread. If cancelled, it still runs to its end."""
        done = trio.Event()

        def wake(_: Future[T]) -> None:
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(done.set)

        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        future.add_done_callback(wake)
        await done.wait()
        return future.result()


@asynccontextmanager
async def open_bridge() -> AsyncIterator[Bridge]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="town-store", daemon=True)
    thread.start()
    try:
        yield Bridge(loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(thread.join)
        loop.close()
