"""A program and all that descends from it, ended together even if this process is killed."""

from __future__ import annotations

import atexit
import marshal
import os
import signal
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from actors._process_group import ProcessGroup

_KEEPER = str(Path(__file__).with_name("_process_keeper.py"))


class _Keepers:
    """The process that forks keepers. It starts on first use, and ends when our socket closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def fork(self, descriptors: Sequence[int]) -> None:
        with self._lock:
            if self._socket is not None:
                with suppress(ConnectionError):
                    socket.send_fds(self._socket, [b"."], descriptors)
                    return
            self._socket = self._start()
            socket.send_fds(self._socket, [b"."], descriptors)

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        atexit.register(ours.close)
        with theirs:
            files = [
                (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            # It must read names and variables in the encoding that we use.
            env = {
                name: value for name, value in os.environ.items() if name.startswith(("LC_", "LANG", "LD_"))
            }
            argv = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", _KEEPER]
            os.posix_spawn(sys.executable, argv, env, file_actions=files, setpgroup=0)
        return ours


_keepers = _Keepers()


class _KeptProcess:
    """A leader that is its keeper's child."""

    stdin = stdout = None

    def __init__(self, reports: FdStream) -> None:
        self.pid = 0
        self.returncode: int | None = None
        self._reports = reports
        self._unread = b""
        self._reading = trio.Lock()

    async def wait(self) -> int:
        async with self._reading:
            if self.returncode is None:
                status = await self.next_report()
                self.returncode = -signal.SIGKILL if status is None else status
        return self.returncode

    async def next_report(self) -> int | None:
        """None once the keeper has gone."""
        while b"\n" not in self._unread:
            if not (chunk := await self._reports.receive_some()):
                return None
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return int(line)


class ProcessTree(ProcessGroup):
    """A group that also ends the descendants that have left it, as a daemon does.

    On Linux none escapes. Elsewhere one does if it both leaves the group and clears its environment.
    """

    leader: _KeptProcess

    def __init__(self, orders: FdStream, reports: FdStream) -> None:
        super().__init__(_KeptProcess(reports))
        self._orders, self._reports = orders, reports

    @classmethod
    async def spawn(
        cls, argv: Sequence[str], env: Mapping[str, str], files: Mapping[int, int], cwd: Path | None = None
    ) -> ProcessTree:
        """`files` maps each descriptor that the program gets, from 0 up, to one of ours.

        Raises `OSError` if the program cannot be run. The caller must `end` the tree.
        """
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise OSError(0, "its command or a variable holds a null character")
        order = marshal.dumps(
            (list(map(str, argv)), dict(env), os.path.join(os.getcwd(), cwd or ""), list(files))
        )
        (their_orders, orders), (reports, their_reports) = os.pipe(), os.pipe()
        tree = cls(FdStream(orders), FdStream(reports))
        with trio.CancelScope(shield=True), ExitStack() as unless_started:
            unless_started.callback(tree._orders.close)
            unless_started.callback(tree._reports.close)
            try:
                _keepers.fork([their_orders, their_reports, *files.values()])
            finally:
                os.close(their_orders)
                os.close(their_reports)
            with suppress(trio.BrokenResourceError):
                await tree._orders.send_all(order)
            if (started := await tree.leader.next_report()) is None:
                raise OSError(0, "the process that starts it has failed")
            if started <= 0:
                raise OSError(-started, os.strerror(-started), argv[0])
            tree.leader.pid = started
            unless_started.pop_all()
        return tree

    def kill(self) -> None:
        super().kill()
        self._orders.close()

    async def end(self, grace_s: float = 0.0) -> int:
        """Returns once every descendant is dead. Only those in the group are asked first."""
        status = await super().end(grace_s)
        with trio.CancelScope(shield=True), suppress(trio.ClosedResourceError, trio.BusyResourceError):
            await self.leader.next_report()
            self._reports.close()
        return status
