"""Trio on a thread of its own, for callers that block or that run under asyncio."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Generic, TypeVar

import trio

from actors import open_background
from town.agents.clients.base import Unreachable

R = TypeVar("R")
T = TypeVar("T")


class Portal(Generic[R]):
    """Holds one resource open there, and runs functions on it. Any thread may use it."""

    def __init__(self, open_resource: Callable[[], AbstractAsyncContextManager[R]]) -> None:
        self.opened, self.closed = Future[None](), Future[None]()
        self._closing = Future[None]()
        self._lock = threading.Lock()
        self._pending: set[Future[Any]] = {self.opened}
        self._ended: BaseException | None = None
        threading.Thread(target=self._run, args=[open_resource], name="town-client", daemon=True).start()

    def submit(self, function: Callable[[R], Awaitable[T]]) -> Future[T]:
        """Cancelling the future cancels the function. Call it once `opened` is done."""
        future = Future[T]()
        with self._lock:
            if self._ended is not None:
                raise self._ended
            self._pending.add(future)
        self._soon(self._start, function, future)
        return future

    def close(self) -> Future[None]:
        """Cancel what is running, and let it clean up."""
        self._closing.cancel()
        return self.closed

    def _run(self, open_resource: Callable[[], AbstractAsyncContextManager[R]]) -> None:
        ended: BaseException = Unreachable("the connection to the town has been closed.")
        try:
            trio.run(self._hold, open_resource)
        except BaseException as error:
            ended = error
        with self._lock:
            self._ended = ended
        for future in self._pending:
            _settle(future.set_exception, ended)
        _settle(self.closed.set_result, None)

    async def _hold(self, open_resource: Callable[[], AbstractAsyncContextManager[R]]) -> None:
        self._token, closing = trio.lowlevel.current_trio_token(), trio.Event()
        self._closing.add_done_callback(lambda _: self._soon(closing.set))
        async with open_resource() as self._resource, open_background() as self._nursery:
            _settle(self.opened.set_result, None)
            await closing.wait()

    def _start(self, function: Callable[[R], Awaitable[T]], future: Future[T]) -> None:
        with suppress(RuntimeError):  # The nursery has closed, and `_run` will say why.
            self._nursery.start_soon(self._call, function, future)

    async def _call(self, function: Callable[[R], Awaitable[T]], future: Future[T]) -> None:
        with trio.CancelScope() as scope:
            future.add_done_callback(lambda it: self._soon(scope.cancel) if it.cancelled() else None)
            try:
                _settle(future.set_result, await function(self._resource))
            except Exception as error:
                _settle(future.set_exception, error)
        if future.done():
            self._pending.discard(future)

    def _soon(self, function: Callable[..., object], *args: object) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function, *args)


def _settle(setter: Callable[[T], None], outcome: T) -> None:
    with suppress(InvalidStateError):  # Its caller has cancelled it.
        setter(outcome)
