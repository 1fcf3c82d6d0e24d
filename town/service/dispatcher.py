"""The one way in. Every surface hands its calls here, so access and deadlines cannot differ between them."""

import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

import trio
from msgspec import Struct

from protocol.envelopes import Call, Reply
from protocol.operations import Access, Operation
from protocol.refusals import Refused
from town.coordinator.stores import StoreError

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")

logger = logging.getLogger("town.service")


@dataclass(frozen=True)
class Caller:
    """What a surface knows about whoever is calling. Nothing here has been checked."""

    run_id: str = ""
    session: str = field(default="", repr=False)
    admin_token: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)


class HangUp(Exception):
    """Drop the caller's connection with no answer. Only a planned fault raises this."""


Handler = Callable[[Caller, list[Call]], Awaitable[list[Reply]]]
"""Answers calls in order, one reply each. Raising `Refused` refuses them all."""
Handlers = Mapping[Operation[Any, Any], Handler]


@dataclass(frozen=True)
class _Lane:
    """Neighbouring calls that share a lane go to its handler as one batch."""

    handler: Handler
    access: Access
    deadline_s: float


class Dispatcher:
    def __init__(self, handlers: Handlers, admin_token: str) -> None:
        self.operations = {operation.name: operation for operation in handlers}
        self._admin_token = admin_token.encode()
        lanes: dict[_Lane, _Lane] = {}
        self._lanes = {
            operation.name: lanes.setdefault(lane, lane)
            for operation, handler in handlers.items()
            for lane in [_Lane(handler, operation.access, operation.deadline_s)]
        }

    async def dispatch(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        """Answer calls of known operations, in order. A call that may wait comes alone.

        Raises only `HangUp`. If cancelled, the calls may still take effect.
        """
        replies: list[Reply] = []
        lanes = self._lanes
        for lane, neighbours in groupby(calls, lambda call: lanes[call.op]):
            batch = list(neighbours)
            try:
                replies += await self._handle(lane, caller, batch)
            except Refused as refusal:
                replies += [Reply.refusing(call, refusal) for call in batch]
        return replies

    async def call(self, caller: Caller, operation: Operation[Q, A], request: Q) -> A:
        """One typed call. Raises `Refused`."""
        (reply,) = await self.dispatch(caller, [operation.call(request)])
        return operation.answer(reply)

    async def _handle(self, lane: _Lane, caller: Caller, calls: list[Call]) -> list[Reply]:
        if lane.access is Access.ADMIN:
            shown = caller.admin_token.encode(errors="replace")
            if not (shown and hmac.compare_digest(shown, self._admin_token)):
                raise Refused("unauthorized", "The admin token is missing or wrong.")
        try:
            with trio.move_on_after(lane.deadline_s):
                return await lane.handler(caller, calls)
        except (Refused, HangUp):
            raise
        except StoreError as error:
            raise Refused("unavailable", f"The town's store failed: {error}.") from None
        except Exception:
            logger.exception("%s failed", calls[0].op)
            raise Refused("internal_error") from None
        raise Refused("deadline_exceeded")


def one_by_one(operation: Operation[Q, A], answer: Callable[[Caller, Q], Awaitable[A]]) -> Handler:
    """A handler for an operation that gains nothing from batches."""

    async def handle(caller: Caller, calls: list[Call]) -> list[Reply]:
        replies = []
        for call in calls:
            try:
                replies.append(Reply.of(call, await answer(caller, operation.read(call))))
            except Refused as refusal:
                replies.append(Reply.refusing(call, refusal))
        return replies

    return handle
