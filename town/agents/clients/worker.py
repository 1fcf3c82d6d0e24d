"""A worker that runs the user's own function for each of a pool's tasks."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import trio
from msgspec import Raw, to_builtins

from protocol import pools as p
from protocol.envelopes import encode
from protocol.operations import pools
from protocol.refusals import Refused
from town.agents.api import Reject
from town.agents.clients.base import Unreachable
from town.base.http import retry_after_s
from town.base.redaction import Redactor, secrets_in

if TYPE_CHECKING:
    from town.agents.clients.tasks import TaskClient

Handler = Callable[[p.Assignment], Any]

_UNKEEPABLE = ("too_large", "invalid_json_value")
_GOODBYE_S = 1.0


class Claim:
    """One task, from when it is won until its end is recorded."""

    def __init__(self, pool_id: str, agent: str, task: p.Assignment, lease_s: float) -> None:
        self._task, self._lease_s = task, lease_s
        self._held = pool_id, task.task_id, agent, task.fence
        self._ended = False

    async def work(self, town: TaskClient, handler: Handler) -> bool | None:
        """Whether it succeeded, or None if its lease lapsed and it is someone else's."""
        async with town.beside(self._keep):
            try:
                succeeded: bool | None = await self._try(town, handler)
            except Refused as refusal:
                if refusal.code != "stale_fence":
                    raise
                succeeded = None
            self._ended = True
        return succeeded

    async def _try(self, town: TaskClient, handler: Handler) -> bool:
        try:
            result = handler(self._task)
            encoded = as_result(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            failure = self._failure(error)
        else:
            try:
                await town.complete(*self._held, encoded)
                return True
            except Refused as refusal:
                if refusal.code not in _UNKEEPABLE:
                    raise
                failure = p.FailTask(*self._held, f"Its result cannot be kept. {refusal.reason}", False)
        await town.client.call(pools.FAIL_TASK, failure)
        return False

    def _failure(self, error: Exception) -> p.FailTask:
        if isinstance(error, Refused):
            return p.FailTask.after(error, *self._held)
        # Others read it, and an HTTP library's error may quote a URL with its key.
        text = Redactor(secrets_in(os.environ)).text(f"{type(error).__name__}: {error}")
        text = text[: p.ERROR_CHARACTERS_MAX].encode(errors="backslashreplace").decode()
        wait_s = retry_after_s({"Retry-After": str(getattr(error, "retry_after_s", ""))})
        return p.FailTask(*self._held, text, not isinstance(error, Reject), wait_s)

    async def _keep(self, town: TaskClient) -> None:
        try:
            while True:
                await trio.sleep(self._lease_s / 3)
                with suppress(Refused, Unreachable):
                    await town.renew(*self._held, self._lease_s)
        finally:
            if not self._ended:
                with trio.move_on_after(_GOODBYE_S, shield=True), suppress(Refused, Unreachable):
                    await town.release(*self._held)


def as_result(result: object) -> Raw:
    """Raises for what JSON cannot hold."""
    if isinstance(result, Raw):
        return result
    encoded = encode(result)
    if b"null" in encoded:  # Which is also how msgspec writes NaN and infinity.
        json.dumps(to_builtins(result, str_keys=True, enc_hook=repr), allow_nan=False)
    return Raw(encoded)
