"""The seal that Linux holds, with user, network, mount and PID namespaces. It needs no privilege."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, closing, suppress
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from actors import ProcessGroup, open_background
from protocol.records import Json
from town.base.programs import Output
from town.surround.seal.channel import Channel, close_all
from town.surround.seal.guest.town_guest.commands import FOLDER
from town.surround.seal.mounts import copied_folders, replaced_files
from town.surround.seal.names import Names
from town.surround.seal.sandbox import LOCALHOST, Destination, Launch, Reach, Sandbox, Seal, SealRefused
from town.surround.seal.threads import Threads
from town.surround.seal.traps import Trap, traps

_KEEPER = (
    "import sys; sys.path.append(sys.argv[1]); from town_guest.keeper import main; "
    "main(int(sys.argv[2]), sys.argv[3])"
)
_PORTS_MAX = 256
_ENDING_S = 5.0


class _Process:
    def __init__(self, sandbox: "KernelSandbox", pid: int, report: FdStream, unread: bytes) -> None:
        self.pid = pid
        self._sandbox = sandbox
        self._status = -signal.SIGKILL
        self._ended = trio.Event()
        sandbox.nursery.start_soon(self._await_report, report, unread)

    async def wait(self) -> int:
        await self._ended.wait()
        return self._status

    async def terminate(self) -> None:
        if not self._ended.is_set():
            await self._sandbox.init.send({"do": "signal", "pid": self.pid, "number": signal.SIGTERM})

    async def kill(self) -> None:
        await self._sandbox.kill_agent()

    async def _await_report(self, report: FdStream, unread: bytes) -> None:
        with closing(report):
            self._status = int(unread or await report.receive_some() or self._status)
        self._ended.set()


class KernelSandbox(Sandbox):
    address = "http://127.0.0.1:7070"

    def __init__(
        self, seal: "KernelSeal", folder: Path, nursery: trio.Nursery, init: Channel, shared: list[int]
    ) -> None:
        super().__init__(seal, folder, nursery)
        proc, *self.namespaces = shared
        self.init = init
        self.threads = threads = Threads(proc, lambda: threads.listed("."))
        self._names = seal.names
        self._servers: dict[int, str] = {}
        """The agent's own, by port."""
        self._stand_ins: dict[tuple[int, int], int] = {}
        """The port of Town's listener, by the family and the port that were dialed."""
        self._spared: list[int] = []

    async def start(self, launch: Launch, *, extra: Sequence[int] = ()) -> _Process:
        """`extra` become its descriptors from 3 up."""
        return await self.start_from(self.init, {}, launch, extra)

    async def start_from(self, parent: Channel, more: Json, launch: Launch, extra: Sequence[int]) -> _Process:
        order = {"do": "start", "argv": launch.argv, "env": launch.env, "directory": str(self.directory)}
        with self.clock.owing(), ExitStack() as theirs, ExitStack() as unless_started:
            heard, told = os.pipe()
            theirs.callback(os.close, told)
            report = unless_started.enter_context(closing(FdStream(heard)))
            stdin = theirs.enter_context(open(os.devnull)).fileno() if launch.stdin is None else launch.stdin  # noqa: ASYNC230
            stderr = self._pipe_into(launch.output, theirs)
            stdout = (
                self._pipe_into(launch.stdout, theirs) if isinstance(launch.stdout, Output) else launch.stdout
            )
            await parent.send(
                order | more, [told, stdin, stderr if stdout is None else stdout, stderr, *extra]
            )
            theirs.close()
            pid, _, unread = (await report.receive_some()).partition(b"\n")
            if not pid or int(pid) <= 1:
                raise OSError(0, "no process could be made")
            unless_started.pop_all()
        if launch.apart:
            self._spared.append(int(pid))
        return _Process(self, int(pid), report, unread)

    async def kill_agent(self) -> None:
        # A template starts the next process, and a kill that init had yet to read would strike that too.
        await self.init.ask({"do": "kill", "spared": self._spared})
        self._servers = {port: host for port, host in self._servers.items() if port in self.intercepted}

    def ports(self) -> list[int]:
        return list(self._servers)

    async def dial(self, port: int) -> trio.SocketStream:
        host = self._servers.get(port, "127.0.0.1")
        with ExitStack() as unless_connected:
            client = unless_connected.enter_context(
                await self._socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            )
            await client.connect((host, port))
            unless_connected.pop_all()
        return trio.SocketStream(client)

    async def changed_files(self) -> list[str]:
        files = (await self.init.ask({"do": "changes"}))[0]["files"]
        return [path.removeprefix(f"{self.directory}/") for path in files]

    async def handle(self, trap: Trap) -> None:
        self.clock.nudge()
        if not trap.is_tcp():
            return
        if not trap.is_connect:
            host, port = trap.listen()
            self._servers.pop(port, None)
            self._servers[port] = host
            return
        address, port = trap.dialed()
        is_own = (
            port in self._servers
            and port not in self.intercepted
            and self._names.name_at(address) == LOCALHOST
        )
        if is_own or port in self._stand_ins.values():
            return
        place = (socket.AF_INET6 if address in ("::1", "::") else socket.AF_INET, port)
        if place not in self._stand_ins and len(self._stand_ins) < _PORTS_MAX:
            listener = await self._socket(place[0])
            await listener.bind(("::1" if place[0] == socket.AF_INET6 else "0.0.0.0", 0))
            listener.listen(socket.SOMAXCONN)
            self._stand_ins[place] = listener.getsockname()[1]
            self.nursery.start_soon(
                self.accept, listener, lambda at: Destination(self._names.name_at(at), port)
            )
        trap.redirect(self._stand_ins.get(place, port))

    async def serve_names(self, task_status: trio.TaskStatus[None]) -> None:
        with await self._socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
            await server.bind(("127.0.0.1", 53))
            task_status.started()
            while True:
                with suppress(ConnectionError):
                    query, asker = await server.recvfrom(512)
                    self.clock.nudge()
                    if answer := self._names.answer(query):
                        await server.sendto(answer, asker)

    async def _socket(self, family: int, kind: int = socket.SOCK_STREAM) -> trio.socket.SocketType:
        """One of Town's, in the sandbox's network."""
        try:
            _, (descriptor,) = await self.init.ask({"do": "socket", "family": family, "type": kind})
        except SealRefused as refusal:
            raise OSError(0, str(refusal)) from None
        return trio.socket.socket(fileno=descriptor)

    def _pipe_into(self, output: Output, theirs: ExitStack) -> int:
        async def keep() -> None:
            with closing(pipe):
                async for chunk in pipe:
                    output.add(chunk)

        heard, written = os.pipe()
        pipe = FdStream(heard)
        theirs.callback(os.close, written)
        self.nursery.start_soon(keep)
        return written


class KernelSeal(Seal):
    kind = "kernel"
    description = "The kernel sealed the agent's network, files and processes."

    def __init__(self, folder: Path, directory: Path, reach: Reach, keeper: Channel) -> None:
        super().__init__(folder, directory, reach)
        self.names = Names()
        self._keeper = keeper
        self._sandboxes: dict[int, KernelSandbox] = {}
        """By the inode of their network namespace."""
        copied = copied_folders(self.directory)
        self._plan = {
            "folder": str(folder),
            "directory": str(self.directory),
            "copied": copied,
            "replaced": replaced_files(folder, self.authority.bundle, copied),
        }

    async def handle_traps(self, source: int) -> None:
        async with aclosing(traps(source)) as waiting:  # type: ignore[type-var]
            async for trap in waiting:
                # A sandbox may close at any moment, and its calls then need no answer.
                with suppress(OSError, trio.ClosedResourceError, RuntimeError):
                    if sandbox := self._sandboxes.get(trap.network()):
                        await sandbox.handle(trap)

    @asynccontextmanager
    async def _open(
        self, folder: Path, nursery: trio.Nursery, *, template: bool = False
    ) -> AsyncIterator[KernelSandbox]:
        with ExitStack() as stack:
            init = stack.enter_context(closing(Channel()))
            with open(os.devnull, "w") as nobody, init.far_end:  # noqa: ASYNC230
                await self._keeper.send(
                    self._plan | {"template": template}, [nobody.fileno(), init.far_end.fileno()]
                )
            _, shared = await init.receive()
            stack.callback(close_all, shared)
            sandbox = KernelSandbox(self, folder, nursery, init, shared)
            network = os.fstat(sandbox.namespaces[1]).st_ino
            self._sandboxes[network] = sandbox
            stack.callback(self._sandboxes.pop, network)
            stack.callback(nursery.cancel_scope.cancel)
            await nursery.start(sandbox.serve_names)
            yield sandbox

    @asynccontextmanager
    async def template_sandbox(self) -> AsyncIterator[KernelSandbox]:
        """One whose process can start others in any sandbox. That process lives as long as the seal."""
        async with open_background() as nursery, self._open(self.folder, nursery, template=True) as sandbox:
            yield sandbox


@asynccontextmanager
async def open_kernel_seal(folder: Path, directory: Path, reach: Reach) -> AsyncIterator[KernelSeal]:
    """Raises `SealRefused`."""
    async with AsyncExitStack() as stack:
        keeper = Channel()
        with keeper.far_end as far_end:
            argv = [sys.executable, "-IS", "-c", _KEEPER, FOLDER, str(far_end.fileno()), str(folder)]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            process = await ProcessGroup.start(argv, pass_fds=[far_end.fileno()], env={}, **quiet)
        stack.push_async_callback(_end, keeper, process)
        seal = KernelSeal(folder, directory, reach, keeper)
        await keeper.receive()
        _map_user(process.leader.pid)
        _, (source,) = await keeper.ask({})
        stack.callback(os.close, source)
        background = await stack.enter_async_context(open_background())
        background.start_soon(seal.handle_traps, source)
        async with seal.sandbox():  # Some systems refuse only the mounts.
            pass
        yield seal


async def _end(keeper: Channel, process: ProcessGroup) -> None:
    keeper.close()
    with trio.move_on_after(_ENDING_S, shield=True):
        await process.leader.wait()
    await process.end()


def _map_user(pid: int) -> None:
    """Everyone keeps their id. Only root may map others than itself."""
    process = Path(f"/proc/{pid}")
    try:
        (process / "setgroups").write_text("deny")
        for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
            ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
            try:
                (process / name).write_text(
                    "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
                )
            except PermissionError:
                (process / name).write_text(f"{own} {own} 1\n")
    except OSError as error:
        raise SealRefused(f"mapping the user: {error.strerror}") from None
