"""An actor in a child process: the only kind whose deadline can interrupt computation."""

from __future__ import annotations

import math
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import trio

from actors._actor import Actor
from actors._errors import ActorCrashed, LinkClosed
from actors._links import StreamLink
from actors._process_group import ProcessGroup
from actors._remote import Remote


class Launch(msgspec.Struct):
    """The first frame that a child reads."""

    target: str
    args: list[Any]
    import_path: list[str]
    memory_bytes_max: int | None


class ProcessActor(Actor[Any, Any]):
    """Stands in for an actor of class `target`, built from JSON `args` in a process of its own.

    Spawn it as any other: `supervisor.spawn("sum", lambda: ProcessActor(Summer), deadline_s=1)`.
    A crash, a kill or a missed deadline kills the process, and a restart gets a new one. The
    class must be importable. The child sees only the variables in `env`.
    """

    encoding = "json"

    def __init__(
        self,
        target: type[Actor[Any, Any]],
        args: Sequence[object] = (),
        *,
        env: Mapping[str, str] | None = None,
        memory_bytes_max: int | None = None,
    ) -> None:
        self.accepts, self.returns = target.accepts, target.returns
        self.message_bytes_max = target.message_bytes_max
        self._launch = Launch(
            f"{target.__module__}:{target.__qualname__}", list(args), sys.path, memory_bytes_max
        )
        self._env = dict(env or {})
        self._group: ProcessGroup | None = None

    async def on_start(self) -> None:
        ours, theirs = socket.socketpair()
        self._link = StreamLink(trio.SocketStream(trio.socket.from_stdlib_socket(ours)))
        self._remote = Remote(self._link, Any)
        with theirs:
            self._group = await ProcessGroup.start(
                [sys.executable, "-P", "-m", "actors._process_main", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                env=self._env,
            )
        try:
            await self._link.send(msgspec.json.encode(self._launch))
            await self._link.receive()
        except LinkClosed:
            raise await self._death() from None

    async def receive(self, message: Any, /) -> Any:
        return await self._remote.ask(message, timeout_s=math.inf)

    async def run(self) -> None:
        await self._remote.read_answers()
        raise await self._death()

    async def on_stop(self) -> None:
        if self._group is not None:
            await self._group.end()
            if self._group.leader.stdin is not None:
                await self._group.leader.stdin.aclose()
        await self._link.aclose()

    async def _death(self) -> ActorCrashed:
        assert self._group is not None
        return ActorCrashed(
            f"the process of {self.ref.name} ended with status {await self._group.leader.wait()}"
        )
