"""`connect_tasks`: the one `TaskClient` under Trio, under asyncio, or from code that blocks.

Outside Trio, the connection lives behind a portal. The client's own code still runs in the caller's thread,
and only the way in which it waits for a call differs.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, Concatenate, ParamSpec, TypeVar

import trio

from protocol.operations import Operation
from protocol.pools import Progress
from town.agents.clients import Keys, Wire, connect
from town.agents.clients.base import A, Q
from town.agents.clients.portal import Portal
from town.agents.clients.tasks import TaskClient
from town.base.errors import InputError
from town.base.urls import normalise_url

P = ParamSpec("P")
T = TypeVar("T")

_NEEDS_A_LOOP = (
    "A blocking client needs a plain function. For an async one, use `async with connect_tasks()`."
)


class _Bridged(TaskClient):
    def __init__(self, portal: Portal[TaskClient], wait: Callable[[Future[Any]], Awaitable[Any]]) -> None:
        super().__init__(self)
        self._portal, self._wait = portal, wait

    async def call(self, operation: Operation[Q, A], request: Q) -> A:
        return await self.on_trio(lambda town: town.client.call(operation, request))

    async def on_trio(self, function: Callable[[TaskClient], Awaitable[T]]) -> T:
        result: T = await self._wait(self._portal.submit(function))
        return result

    @asynccontextmanager
    async def beside(self, chore: Callable[[TaskClient], Awaitable[None]]) -> AsyncIterator[None]:
        running = self._portal.submit(chore)
        try:
            yield
        finally:
            running.cancel()


async def _block_on(future: Future[T]) -> T:
    """It never suspends, so a coroutine that awaits nothing else needs no loop."""
    try:
        return future.result()
    finally:
        future.cancel()  # For Ctrl-C.


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise TypeError(_NEEDS_A_LOOP)


def _blocking(
    method: Callable[Concatenate[TaskClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[BlockingTaskClient, P], T]:
    @wraps(method)
    def block(self: BlockingTaskClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Such a handler would fail for want of a loop, and every task would be parked for it.
        if any(map(iscoroutinefunction, (*args, *kwargs.values()))):
            raise TypeError(_NEEDS_A_LOOP)
        return _finish(method(self.inner, *args, **kwargs))

    return block


class BlockingTaskClient:
    """Each method of `TaskClient`, as a plain function. Any number of threads may call at once."""

    def __init__(self, portal: Portal[TaskClient]) -> None:
        self.inner: TaskClient = _Bridged(portal, _block_on)

    run = _blocking(TaskClient.run)
    export = _blocking(TaskClient.export)
    inherit = _blocking(TaskClient.inherit)
    agents = _blocking(TaskClient.agents)
    read_agent = _blocking(TaskClient.read_agent)
    forget = _blocking(TaskClient.forget)
    delete_agent = _blocking(TaskClient.delete_agent)
    configure = _blocking(TaskClient.configure)
    add = _blocking(TaskClient.add)
    work = _blocking(TaskClient.work)
    next = _blocking(TaskClient.next)
    claim = _blocking(TaskClient.claim)
    renew = _blocking(TaskClient.renew)
    release = _blocking(TaskClient.release)
    complete = _blocking(TaskClient.complete)
    fail = _blocking(TaskClient.fail)
    retry = _blocking(TaskClient.retry)
    progress = _blocking(TaskClient.progress)
    merge = _blocking(TaskClient.merge)
    pool_transcript = _blocking(TaskClient.pool_transcript)
    pool_status = _blocking(TaskClient.pool_status)
    pools = _blocking(TaskClient.pools)
    invalidate = _blocking(TaskClient.invalidate)
    delete_pool = _blocking(TaskClient.delete_pool)
    invite = _blocking(TaskClient.invite)
    join = _blocking(TaskClient.join)
    dismiss = _blocking(TaskClient.dismiss)
    verify = _blocking(TaskClient.verify)
    savings = _blocking(TaskClient.savings)
    usage = _blocking(TaskClient.usage)

    def on_trio(self, function: Callable[[TaskClient], Awaitable[T]]) -> T:
        return _finish(self.inner.on_trio(function))

    def watch(self, pool_id: str) -> Iterator[Progress]:
        watching = self.inner.watch(pool_id)
        while progress := _finish(_next_of(watching)):
            yield progress


async def _next_of(watching: AsyncIterator[Progress]) -> Progress | None:
    return await anext(watching, None)


class Connecting:
    def __init__(self, url: str, key: str, wire: Wire) -> None:
        self._url, self._keys, self._wire = url, Keys(bearer=key), wire
        self._stack = AsyncExitStack()

    def __enter__(self) -> BlockingTaskClient:
        self._portal = Portal(self._open)
        try:
            self._portal.opened.result()
        except BaseException:
            self._portal.close()
            raise
        return BlockingTaskClient(self._portal)

    def __exit__(self, *_failure: object) -> None:
        self._portal.close().result()

    async def __aenter__(self) -> TaskClient:
        return await self._stack.enter_async_context(
            self._open() if trio.lowlevel.in_trio_task() else self._open_for_asyncio()
        )

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._stack.__aexit__(*failure)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[TaskClient]:
        async with connect(self._url, self._keys, self._wire) as client:
            yield TaskClient(client)

    @asynccontextmanager
    async def _open_for_asyncio(self) -> AsyncIterator[TaskClient]:
        from asyncio import wrap_future

        portal = Portal(self._open)
        try:
            await wrap_future(portal.opened)
            yield _Bridged(portal, wrap_future)
        finally:
            await wrap_future(portal.close())


def connect_tasks(url: str | None = None, key: str | None = None, wire: Wire = "ws") -> Connecting:
    """Use it in `with`, or in `async with` under Trio or asyncio. Raises `Refused` or `Unreachable`.

    The address and key default to `TOWN_URL` and `TOWN_API_KEY`.
    """
    url, key = url or os.environ.get("TOWN_URL"), key or os.environ.get("TOWN_API_KEY")
    if not (url and key):
        raise InputError("give the town's address and an API key, or set TOWN_URL and TOWN_API_KEY.")
    return Connecting(normalise_url(url), key.strip(), wire)
