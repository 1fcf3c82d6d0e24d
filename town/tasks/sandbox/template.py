"""This side of `guest.template`: asking for new workers, and for the end of old ones."""

from __future__ import annotations

import os
import socket
import subprocess
import sys

import trio

from actors import ProcessGroup
from town.tasks.sandbox.guest.template import PID
from town.tasks.sandbox.messages import Settings, encode

_PATIENCE_S = 60
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from town.tasks.sandbox.guest.template import main; main()"


class Template:
    """Its process starts on first use, and again if it dies."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = trio.StrictFIFOLock()
        self._process: tuple[ProcessGroup, socket.socket] | None = None

    async def fork(self, connection: socket.socket) -> int:
        """The process id of a worker that serves `connection`. Raises `OSError`, and cannot be cancelled."""
        return await self._request(0, [connection.fileno()])

    async def end(self, pid: int) -> None:
        await self._request(pid, [])

    async def aclose(self) -> None:
        """End the template and every worker."""
        if self._process:
            (group, control), self._process = self._process, None
            control.close()
            await group.end()

    async def _request(self, pid: int, descriptors: list[int]) -> int:
        with trio.move_on_after(_PATIENCE_S, shield=True):
            async with self._lock:
                if not (self._process or descriptors):
                    return pid
                _, control = self._process = self._process or await self._start()
                try:
                    socket.send_fds(control, [PID.pack(pid)], descriptors)
                    await trio.lowlevel.wait_readable(control)
                    if reply := control.recv(PID.size):
                        return int(PID.unpack(reply)[0])
                    raise ConnectionError("the sandbox's template process has died")
                except BaseException:
                    await self.aclose()
                    raise
        raise TimeoutError("the sandbox's template process does not answer")

    async def _start(self) -> tuple[ProcessGroup, socket.socket]:
        ours, theirs = socket.socketpair()
        argv = [sys.executable, "-I", "-c", _BOOT, encode(self._settings).decode()]
        with theirs:
            group = await ProcessGroup.start(
                [*argv, *map(os.path.abspath, sys.path)],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                env={},
                cwd="/",
            )
        return group, ours
