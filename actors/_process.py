"""An actor in a child process: the only kind whose deadline can interrupt computation."""

from __future__ import annotations

import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import trio

from actors._actor import Actor
from actors._errors import ActorCrashed, LinkClosed
from actors._links import StreamLink
from actors._process_group import ProcessGroup


class Launch(msgspec.Struct):
    """The first frame that a child reads. Each later one is a message."""

    target: str
    args: list[Any]
    import_path: list[str]
    memory_bytes_max: int | None


class Answered(msgspec.Struct, tag=True):
    """The child's answer to its launch, and to each message."""

    value: msgspec.Raw


class Ended(msgspec.Struct, tag=True):
    """The child's last frame. With no traceback, its actor exited normally."""

    traceback: str | None = None


_decode_report = msgspec.json.Decoder(Answered | Ended).decode


class ProcessActor(Actor[Any, Any]):
    """Stands in for an actor of class `target`, built from JSON `args` in a process of its own.

    Spawn it as any other: `supervisor.spawn("sum", lambda: ProcessActor(Summer), deadline_s=1)`.
    A kill or a missed deadline kills the process, with no `on_stop`, and a restart gets a new one.
    The class must be importable. The child sees only the variables in `env`.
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
        self._answer_in, self._answer_out = trio.open_memory_channel[msgspec.Raw](1)
        self._busy = True

    async def on_start(self) -> None:
        ours, theirs = socket.socketpair()
        self._link = StreamLink(trio.SocketStream(trio.socket.from_stdlib_socket(ours)))
        with theirs:
            self._group = await ProcessGroup.start(
                [sys.executable, "-P", "-m", "actors._process_main", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                env=self._env,
            )
        await self._send(self._launch)
        await self._next_answer()
        self._busy = False

    async def receive(self, message: Any, /) -> Any:
        self._busy = True
        await self._send(message)
        answer = await self._answer_out.receive()
        self._busy = False
        return answer

    async def run(self) -> None:
        while (answer := await self._next_answer()) is not None:
            self._answer_in.send_nowait(answer)
        self._answer_in.close()

    async def on_stop(self) -> None:
        try:
            await self._link.aclose()
            if self._group is not None and self.failure is None and not self._busy:
                await self._group.leader.wait()  # The child sees the link close, and runs `on_stop`.
        finally:
            if self._group is not None:
                await self._group.end()
                if self._group.leader.stdin is not None:
                    await self._group.leader.stdin.aclose()

    async def _send(self, value: object) -> None:
        with suppress(LinkClosed):  # The reading side reports the death, with its cause.
            await self._link.send(msgspec.json.encode(value))

    async def _next_answer(self) -> msgspec.Raw | None:
        """None after a normal exit. Raises `ActorCrashed` after any other end."""
        assert self._group is not None
        try:
            report: Answered | Ended = _decode_report(await self._link.receive())
        except LinkClosed:
            status = await self._group.leader.wait()
            raise ActorCrashed(f"the process of {self.ref.name} ended with status {status}") from None
        if isinstance(report, Answered):
            return report.value
        if report.traceback is None:
            return None
        crashed = ActorCrashed(f"the process of {self.ref.name} raised {report.traceback.splitlines()[-1]}")
        crashed.add_note(report.traceback)
        raise crashed
