"""Database drivers need asyncio, or they block. Each kind has a private thread that Trio calls into."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import trio

from town.coordinator.stores.base import T, Work

_WIND_DOWN_S = 1.0


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._token = trio.lowlevel.current_trio_token()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._blocking: SimpleQueue[tuple[Callable[[], Any], Callable[[Any], object]] | None] = SimpleQueue()

    def submit(self, work: Work[T], timeout_s: float, done: Callable[[T | Exception], object]) -> None:
        """Start the work, and have Trio call `done` once, with its result or its error.

        After `timeout_s` of real time, a coroutine gives `TimeoutError`, however long it takes to stop.
        Functions run one after another, and must limit their own waits.
        """
        if callable(work):
            self._blocking.put((work, done))
        else:
            self._loop.call_soon_threadsafe(self._start_timed, work, timeout_s, partial(self.call_soon, done))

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

    def _serve_blocking(self) -> None:
        while job := self._blocking.get():
            try:
                self.call_soon(job[1], job[0]())
            except Exception as error:
                self.call_soon(job[1], error)
            del job  # It may hold a snapshot.

    def _start_timed(
        self, coroutine: Coroutine[Any, Any, T], timeout_s: float, done: Callable[[Any], None]
    ) -> None:
        def finish(task: asyncio.Task[T]) -> None:
            outcome = TimeoutError() if task.cancelled() else task.exception() or task.result()
            if not timer.cancelled():
                timer.cancel()
                done(outcome)

        def give_up() -> None:
            timer.cancel()
            task.cancel()
            done(TimeoutError())

        task = self._spawn(coroutine)
        task.add_done_callback(finish)
        timer = self._loop.call_later(timeout_s, give_up)

    def _spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)  # The loop holds its tasks only weakly.
        task.add_done_callback(self._tasks.discard)
        return task


@asynccontextmanager
async def open_bridge() -> AsyncIterator[Bridge]:
    loop = asyncio.new_event_loop()
    bridge = Bridge(loop)
    threads = [
        threading.Thread(target=target, name="town-store", daemon=True)
        for target in (loop.run_forever, bridge._serve_blocking)
    ]
    for thread in threads:
        thread.start()
    try:
        yield bridge
    finally:
        loop.call_soon_threadsafe(loop.stop)
        bridge._blocking.put(None)
        with trio.CancelScope(shield=True):
            for thread in threads:
                await trio.to_thread.run_sync(thread.join)
        loop.close()
