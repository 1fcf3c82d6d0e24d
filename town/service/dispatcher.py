"""The one way in. Every surface hands its calls here, so access and deadlines cannot differ between them."""

import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from time import monotonic
from typing import Any, Protocol, TypeVar

import trio
from msgspec import Struct

from protocol.access import Principal
from protocol.envelopes import Call, Reply
from protocol.operations import Access, Operation
from protocol.refusals import Refused
from town.coordinator.stores import StoreError

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")

logger = logging.getLogger("town.service")


@dataclass(frozen=True)
class Caller:
    """What a surface knows about whoever is calling. Only `principal` has been checked."""

    run_id: str = ""
    session: str = field(default="", repr=False)
    admin_token: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)
    principal: Principal | None = None
    """The guard sets it. A surface with a proof of its own, such as a payment, sets it in place of a key."""
    reply_early: Callable[[list[Reply]], Awaitable[None]] | None = None
    """Where an operation that overlaps may send some replies, and so leave them out of those it returns."""

    @property
    def identity(self) -> str:
        assert self.principal is not None
        return self.principal.identity

    def shows(self, admin_token: str) -> bool:
        shown = self.admin_token.encode(errors="replace")
        return bool(shown) and hmac.compare_digest(shown, admin_token.encode(errors="replace"))


class HangUp(Exception):
    """Drop the caller's connection with no answer. Only a planned fault raises this."""


Handler = Callable[[Caller, list[Call]], Awaitable[list[Reply]]]
"""Answers calls in order, one reply each. Raising `Refused` refuses them all."""
Handlers = Mapping[Operation[Any, Any], Handler]

_GUARDED = (Access.KEY, Access.AUDITOR_ROLE, Access.ADMIN_ROLE)


class Guard(Protocol):
    """Keys, roles and limits. A town that only hosts runs has none."""

    async def admit(self, access: Access, handler: Handler, caller: Caller, calls: list[Call]) -> list[Reply]:
        """Pass the handler those calls that the caller may make now, and refuse the rest."""

    async def identify(self, caller: Caller, access: Access) -> Principal:
        """Raises `Refused`."""

    def connected(self, caller: Caller) -> AbstractAsyncContextManager[trio.Event]:
        """Count a connection against its key. The event is set if the key is revoked. Raises `Refused`."""


@dataclass(frozen=True)
class _Lane:
    """Neighbouring calls that share a lane go to its handler as one batch."""

    handler: Handler
    access: Access
    deadline_s: float


class Dispatcher:
    def __init__(self, handlers: Handlers, admin_token: str, guard: Guard | None = None) -> None:
        self.operations = {operation.name: operation for operation in handlers}
        self._admin_token = admin_token
        self._guard = guard
        self.on_batch: Callable[[list[Call], list[Reply], float], object] = lambda *_: None
        """Is told of each answered batch, and how many seconds it took."""
        lanes: dict[_Lane, _Lane] = {}
        self._lanes: dict[str, _Lane] = {}
        for operation, handler in handlers.items():
            if operation.access in _GUARDED:
                assert guard is not None, f"{operation.name} needs a guard"
                handler = partial(guard.admit, operation.access, handler)
            lane = _Lane(handler, operation.access, operation.deadline_s)
            self._lanes[operation.name] = lanes.setdefault(lane, lane)

    async def dispatch(self, caller: Caller, calls: list[Call]) -> list[Reply]:
        """Answer calls of known operations, in order. A call that may wait comes alone.

        Raises only `HangUp`. If cancelled, the calls may still take effect.
        """
        replies: list[Reply] = []
        lanes = self._lanes
        for lane, neighbours in groupby(calls, lambda call: lanes[call.op]):
            batch, since_s = list(neighbours), monotonic()
            try:
                answered = await self._handle(lane, caller, batch)
            except Refused as refusal:
                answered = [Reply.refusing(call, refusal) for call in batch]
            self.on_batch(batch, answered, monotonic() - since_s)
            replies += answered
        return replies

    async def call(self, caller: Caller, operation: Operation[Q, A], request: Q) -> A:
        """One typed call. Raises `Refused`."""
        (reply,) = await self.dispatch(caller, [operation.call(request)])
        return operation.answer(reply)

    async def recognise(self, caller: Caller, operation: Operation[Any, Any]) -> None:
        """Refuse a caller with no key, before a surface takes in a large request. Raises `Refused`."""
        if self._guard and operation.access in _GUARDED:
            await self._guard.identify(caller, operation.access)

    def connected(self, caller: Caller) -> AbstractAsyncContextManager[trio.Event]:
        """Hold this open for a connection, and close that when the event is set. Raises `Refused`."""
        return self._guard.connected(caller) if self._guard and caller.bearer else nullcontext(trio.Event())

    async def _handle(self, lane: _Lane, caller: Caller, calls: list[Call]) -> list[Reply]:
        if lane.access is Access.ADMIN and not caller.shows(self._admin_token):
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
