"""What both kinds of seal provide."""

import itertools
import os
import shutil
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import trio

from actors import open_background
from town.base.programs import Output
from town.surround.seal.authority import Authority
from town.surround.seal.clock import Clock
from town.surround.seal.threads import Threads

LOCALHOST = "localhost"

_CONNECTIONS_MAX = 256


class SealRefused(Exception):
    """This kind of seal cannot be had here. Its text says why."""


class Destination(NamedTuple):
    """What the agent dialed."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Reach:
    """The real servers that the agent may dial. Port 0 stands for any."""

    allowed: Sequence[Destination] = ()

    def __contains__(self, dialed: Destination) -> bool:
        return dialed in self.allowed or (dialed.host, 0) in self.allowed


class Process(Protocol):
    async def wait(self) -> int:
        """Its exit status, or the signal that ended it, as a negative number."""

    async def terminate(self) -> None: ...

    async def kill(self) -> None:
        """With all that it has started."""


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    output: Output
    stdin: int | None = None
    stdout: Output | int | None = None
    """By default `output`, with stderr. A number is a descriptor, and stays the caller's."""
    apart: bool = False
    """Whether it is left alone when the agent is killed."""


class Sandbox(ABC):
    """One trial's network, files and processes. Leaving its block ends them all."""

    address: str
    """A URL that leads to Town from inside."""
    town_port = 0
    """The port to which hooks must send connections, unless the kernel does."""
    threads: Threads | None = None

    def __init__(self, seal: "Seal", folder: Path, nursery: trio.Nursery) -> None:
        self.seal = seal
        self.folder = folder
        """Shared with the agent's hooks."""
        self.state = folder / "state"
        """An empty folder that lasts through a kill."""
        self.directory = seal.directory
        self.nursery = nursery
        self.clock = Clock(folder / "clock", lambda: self.threads)
        self.on_connection: Callable[[trio.SocketStream, Destination], Awaitable[None]] = _ignore
        self.on_stdio: Callable[[list[int]], Awaitable[None]] = _ignore
        """Given the four pipe ends of `guest/relay.py`, which are then its to close."""
        self.intercepted: set[int] = set()
        """Ports of the agent's own whose callers must pass through Town too."""
        self._connections = trio.Semaphore(_CONNECTIONS_MAX)

    @abstractmethod
    async def start(self, launch: Launch) -> Process:
        """Raises `OSError`."""

    @abstractmethod
    def ports(self) -> list[int]:
        """Those on which its processes have listened, in order."""

    @abstractmethod
    async def dial(self, port: int) -> trio.SocketStream:
        """Connect to one of `ports`. Raises `OSError`."""

    @abstractmethod
    async def changed_files(self) -> list[str]:
        """From `directory`, or whole if they are outside it. Bytecode is no state, and is left out."""

    def intercept(self, port: int) -> None:
        self.intercepted.add(port)

    async def accept(self, listener: trio.socket.SocketType, dialed: Callable[[str], Destination]) -> None:
        """`dialed` is given the address at which a connection arrived."""

        async def serve(stream: trio.SocketStream, destination: Destination) -> None:
            try:
                await self.on_connection(stream, destination)
            finally:
                stream.socket.close()
                self._connections.release()

        async with trio.SocketListener(listener) as accepting:
            while True:
                await self._connections.acquire()
                stream = await accepting.accept()
                self.nursery.start_soon(serve, stream, dialed(stream.socket.getsockname()[0]))

    async def serve_hooks(self, task_status: trio.TaskStatus[None]) -> None:
        async def serve(hook: trio.socket.SocketType) -> None:
            with hook, suppress(OSError):
                kind, carried, _, _ = await hook.recvmsg(len(b"clock\n"), socket.CMSG_SPACE(16))
                if kind == b"clock\n":
                    await self.clock.follow(hook)
                elif carried:
                    await self.on_stdio(list(memoryview(carried[0][2]).cast("i")))

        with trio.socket.socket(socket.AF_UNIX) as listener:
            await listener.bind(os.fspath(self.folder / "town"))
            listener.listen(socket.SOMAXCONN)
            task_status.started()
            while True:
                self.nursery.start_soon(serve, (await listener.accept())[0])


class Seal(ABC):
    kind: str
    description: str

    def __init__(self, folder: Path, directory: Path, reach: Reach) -> None:
        self.folder = folder
        self.directory = directory.resolve()
        self.reach = reach
        self.authority = Authority(folder, with_public_roots=bool(reach.allowed))
        self._numbers = itertools.count(1)

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[Sandbox]:
        """Raises `TownError`."""
        folder = self.folder / str(next(self._numbers))
        (folder / "state").mkdir(parents=True)
        try:
            async with open_background() as nursery, self._open(folder, nursery) as sandbox:
                await nursery.start(sandbox.serve_hooks)
                nursery.start_soon(sandbox.clock.run)
                yield sandbox
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @abstractmethod
    def _open(self, folder: Path, nursery: trio.Nursery) -> AbstractAsyncContextManager[Sandbox]: ...


async def _ignore(*_: object) -> None:
    """Nobody serves this sandbox yet."""
