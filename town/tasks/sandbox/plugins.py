"""An operator's own fetcher. It runs in processes that can be killed, since it too may spin or hang."""

from __future__ import annotations

import importlib
import inspect
import logging
import os
import runpy
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import trio

from actors import Actor, ActorError, ProcessActor, Ref, Restart, open_supervisor
from protocol.atl import DEFAULT_LIMITS, AtlError
from protocol.atl.runtime.jsonform import to_json
from protocol.tasks import TTL_S_MAX
from town.base.errors import InputError
from town.tasks.sandbox.fetchers import Expiring, TryLater, UnknownUri
from town.tasks.sandbox.run import Fetch, FetchError

PROCESSES_MAX = 8

logger = logging.getLogger("town.sandbox")


class Fetched(msgspec.Struct):
    json: bytes = b"null"
    """As text, since a message between processes holds no integer past 64 bits."""
    unknown: bool = False
    failure: str | None = None
    details: str | None = None
    may_pass: bool = False
    retry_after_s: float | None = None
    ttl_s: float | None = None


class PluginHost(Actor[str, Fetched]):
    """Calls the plugin's function, which may be `async` (under Trio), with each uri."""

    message_bytes_max = 2 * DEFAULT_LIMITS.result_bytes

    def __init__(self, target: str) -> None:
        os.dup2(2, 1)  # What a plugin prints must not get into a command's JSON.
        place, _, name = target.rpartition(":")
        is_file = place.endswith(".py")
        sys.path.append(os.path.dirname(os.path.abspath(place)) if is_file else os.getcwd())
        defined = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
        if not callable(defined.get(name)):
            raise LookupError(f"{place} has no function {name}")
        self._fetch: Callable[[str], Any] = defined[name]

    async def receive(self, uri: str, /) -> Fetched:
        try:
            value = self._fetch(uri)
            value = await value if inspect.isawaitable(value) else value
            value, ttl_s = (
                (value.value, _seconds(value.ttl_s)) if isinstance(value, Expiring) else (value, None)
            )
            answer = to_json(value, DEFAULT_LIMITS, "the plugin's answer")
            return Fetched(msgspec.json.encode(answer), ttl_s=ttl_s)
        except TryLater as error:
            wait_s = error.retry_after_s and _seconds(error.retry_after_s)
            return Fetched(failure="the plugin's source is busy", may_pass=True, retry_after_s=wait_s)
        except LookupError:
            return Fetched(unknown=True)
        except AtlError as error:
            return Fetched(failure=error.message)
        except Exception as error:
            # Its text may hold the operator's secrets, so the program learns only its type.
            return Fetched(
                failure=f"the plugin raised {type(error).__name__}",
                details=traceback.format_exc(),
                may_pass=True,
            )


def _seconds(given: float) -> float:
    return max(0.0, min(float(given), TTL_S_MAX))


@asynccontextmanager
async def open_plugin_fetcher(target: str) -> AsyncIterator[Fetch]:
    """`target` is `FILE.py:FUNCTION` or `MODULE:FUNCTION`. Raises `InputError` if it cannot be loaded."""
    if not all(target.rpartition(":")):
        raise InputError(f"{target} does not name a fetcher. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
    room = trio.Semaphore(PROCESSES_MAX)

    async def start() -> Ref[str, Fetched]:
        return await supervisor.spawn(
            "fetcher",
            lambda: ProcessActor(PluginHost, [target], env=os.environ),
            restart=Restart.TEMPORARY,
            deadline_s=float("inf"),
        )

    async def ask(uri: str) -> Fetched:
        host = idle.pop() if idle else await start()
        try:
            fetched = await host.ask(uri, timeout_s=float("inf"))
        except BaseException:
            host.kill()
            raise
        idle.append(host)
        return fetched

    async def fetch(uri: str, fresh: bool) -> Any:
        try:
            async with room:
                fetched = await ask(uri)
        except ActorError:
            raise TryLater("the plugin's process ended") from None
        if fetched.details:
            logger.warning("the fetcher %s failed:\n%s", target, fetched.details)
        if fetched.unknown:
            raise UnknownUri("the plugin does not know it")
        if fetched.failure:
            raise (
                TryLater(fetched.failure, fetched.retry_after_s)
                if fetched.may_pass
                else FetchError(fetched.failure)
            )
        value = msgspec.json.decode(fetched.json)
        return value if fetched.ttl_s is None else Expiring(value, fetched.ttl_s)

    async with open_supervisor(name="fetchers", observer=lambda notice: None) as supervisor:
        try:
            idle = [await start()]
        except ActorError as error:
            raise InputError(f"the fetcher {target} cannot be loaded: {error}") from None
        yield fetch
