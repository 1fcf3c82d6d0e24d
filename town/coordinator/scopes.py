"""The coordinator's front: it starts a scope's shard on first use, and passes calls to it."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import trio
from msgspec import Struct

from actors import ActorCrashed, ActorStopped, DeadlineExceeded, Ref, Restart, Supervisor
from protocol.envelopes import Call, Reply
from protocol.operations import Operation
from protocol.refusals import Refused
from town.coordinator.log import scope_of
from town.coordinator.machine import Machine
from town.coordinator.shard import Request, Shard
from town.coordinator.stores import Store

Q = TypeVar("Q", bound=Struct)
A = TypeVar("A")
M = TypeVar("M", bound=Machine[Any])

# A batch may begin by loading its scope, from the whole of a long log.
_BATCH_DEADLINE_S = 600.0
_TRIES = 3
# Decoding facts runs Python code for each, so on a thread it lets other callers in.
_DECODED_IN_PLACE_BYTES_MAX = 1 << 20


class Scopes:
    """A shard that crashes is not restarted: the next call starts one from the log.

    So one scope's failures cost that scope its calls, and no budget that other scopes share.
    """

    def __init__(self, store: Store, supervisor: Supervisor) -> None:
        self.store = store
        self.on_leave: Callable[[Machine[Any]], object] = lambda machine: None
        """Given each machine as it leaves memory."""
        self._supervisor = supervisor
        self._shards: dict[str, Ref[Request, list[Reply]]] = {}
        self._running: dict[str, Shard] = {}
        self._starting = trio.Lock()

    async def submit(
        self, machine_type: type[Machine[Any]], name: str, caller: str, calls: list[Call]
    ) -> list[Reply]:
        """One reply for each call, once what they changed is on disk. The caller sets the deadline.

        Raises `Refused`. If cancelled, the calls may still take effect.
        """
        scope = scope_of(machine_type, name)
        for _ in range(_TRIES):
            try:
                shard = self._shards.get(scope) or await self._start(machine_type, name)
                return await shard.ask(Request(caller, calls), timeout_s=math.inf)
            except ActorStopped:
                continue  # It never saw the calls.
            except DeadlineExceeded:
                break
            except ActorCrashed:
                raise Refused("internal_error") from None
        raise Refused("unavailable")

    async def call(
        self,
        machine_type: type[Machine[Any]],
        name: str,
        operation: Operation[Q, A],
        request: Q,
        caller: str = "",
    ) -> A:
        """One typed call, under its operation's deadline. Raises `Refused`."""
        with trio.move_on_after(operation.deadline_s):
            (reply,) = await self.submit(machine_type, name, caller, [operation.call(request)])
            if len(reply.result) > _DECODED_IN_PLACE_BYTES_MAX:
                return await trio.to_thread.run_sync(operation.answer, reply)
            return operation.answer(reply)
        raise Refused("deadline_exceeded")

    def in_memory(self, machine_type: type[M]) -> list[M]:
        """The loaded machines of one kind, to look at. They may be behind the log, or a batch ahead of it."""
        machines = (shard.machine for shard in self._running.values())
        return [machine for machine in machines if isinstance(machine, machine_type)]

    async def _start(self, machine_type: type[Machine[Any]], name: str) -> Ref[Request, list[Reply]]:
        scope = scope_of(machine_type, name)

        def forget(shard: Shard) -> None:
            if self._shards.get(scope) is shard.ref:
                del self._shards[scope], self._running[scope]
                if shard.machine is not None:
                    self.on_leave(shard.machine)

        def build() -> Shard:
            shard = self._running[scope] = Shard(self.store, machine_type, name, forget)
            return shard

        async with self._starting:
            if scope not in self._shards:
                self._shards[scope] = await self._supervisor.spawn(
                    scope,
                    build,
                    restart=Restart.TEMPORARY,
                    deadline_s=_BATCH_DEADLINE_S,
                )
            return self._shards[scope]
