"""Database drivers need asyncio, so they run on one private thread that Trio tasks can call into."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import trio

T = TypeVar("T")

_WIND_DOWN_S = 1.0


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._token = trio.lowlevel.current_trio_token()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self, coroutine: Coroutine[Any, Any, T], timeout_s: float) -> T:
        """Await a coroutine on the asyncio thread. If cancelled, it still runs to its end.

        After `timeout_s` of real time this raises `TimeoutError`, however long the coroutine takes to stop.
        """
        done = trio.Event()
        finished: list[asyncio.Task[T]] = []

        def start() -> None:
            def finish(task: asyncio.Task[T]) -> None:
                timer.cancel()
                if not task.cancelled():
                    task.exception()  # Seen, in case the caller has left.
                    finished.append(task)
                self.call_soon(done.set)

            def give_up() -> None:
                task.cancel()
                self.call_soon(done.set)

            task = self._spawn(coroutine)
            task.add_done_callback(finish)
            timer = self._loop.call_later(timeout_s, give_up)

        self._loop.call_soon_threadsafe(start)
        await done.wait()
        if not finished:
            raise TimeoutError
        return finished.pop().result()

    def start(self, coroutine: Coroutine[Any, Any, object]) -> None:
        """Run a coroutine on the asyncio thread until `cancel_all`."""
        self._loop.call_soon_threadsafe(self._spawn, coroutine)

    def call_soon(self, function: Callable[..., object], *args: object) -> None:
        """From the asyncio thread, have Trio call a function."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function, *args)

    async def cancel_all(self) -> None:
        """On the asyncio thread, cancel every other coroutine and give it a moment to end."""
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=_WIND_DOWN_S)

    def _spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)  # The loop holds its tasks only weakly.
        task.add_done_callback(self._tasks.discard)
        return task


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
