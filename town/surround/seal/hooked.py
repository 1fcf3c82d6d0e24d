"""The seal where there are no namespaces: hooks send connections to Town, and a trial runs in a copy."""

import os
import shutil
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import trio

from actors import ProcessTree
from town.base.errors import InputError
from town.base.programs import open_program
from town.surround.seal.sandbox import LOCALHOST, Destination, Launch, Reach, Sandbox, Seal
from town.surround.seal.threads import Threads

COPIED_BYTES_MAX = 256 << 20

_SHOWS_CHILDREN = os.path.exists("/proc/thread-self/children")
_LINKED = ("node_modules", ".git", "__pycache__")


class _Process:
    def __init__(self, tree: ProcessTree, sandbox: "_HookSandbox") -> None:
        self._tree, self._sandbox = tree, sandbox

    async def wait(self) -> int:
        return await self._tree.leader.wait()

    async def terminate(self) -> None:
        if self._tree.leader.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._tree.leader.pid, signal.SIGTERM)

    async def kill(self) -> None:
        self._tree.kill()
        self._sandbox.forget_ports()


class _HookSandbox(Sandbox):
    def __init__(self, seal: Seal, folder: Path, nursery: trio.Nursery, port: int, proc: int | None) -> None:
        super().__init__(seal, folder, nursery)
        self.town_port, self.address = port, f"http://127.0.0.1:{port}"
        self.directory = folder / "files" / (seal.directory.name or "root")
        self.threads = (
            None
            if proc is None
            else Threads(proc, lambda: [*self._keepers, *self._descendants(self._keepers)])
        )
        self._keepers: list[str] = []
        self._hidden: dict[int, tuple[str, int]] = {}
        self._dials_seen = 0
        for name in ("listens", "dials"):
            (folder / name).touch()
        (folder / "tmp").mkdir()
        _copy(seal.directory, self.directory)
        self._as_copied = dict(_files(self.directory))

    async def start(self, launch: Launch) -> _Process:
        async def keep(task_status: trio.TaskStatus[ProcessTree]) -> None:
            stdin = b"" if launch.stdin is None else launch.stdin
            async with open_program(
                argv, env, launch.output, self.directory, stdin, stdout=launch.stdout
            ) as tree:
                try:
                    task_status.started(tree)
                    await trio.sleep_forever()
                finally:
                    tree.kill()

        argv = [
            launch.argv[0],
            *(it.replace(f"{self.seal.directory}/", f"{self.directory}/") for it in launch.argv[1:]),
        ]
        env = {**launch.env, "TMPDIR": str(self.folder / "tmp"), "PWD": str(self.directory)}
        with self.clock.owing():
            tree: ProcessTree = await self.nursery.start(keep)
        if self.threads and (status := self.threads.read(f"{tree.leader.pid}/status")):
            self._keepers.append(status.partition(b"\nPPid:\t")[2].split()[0].decode())
        return _Process(tree, self)

    def ports(self) -> list[int]:
        return list(self._servers())

    def forget_ports(self) -> None:
        (self.folder / "listens").write_text("")

    def intercept(self, port: int) -> None:
        """Hooks dial straight to the servers in their list, so it is taken out of that."""
        super().intercept(port)
        self._hidden[port] = self._servers()[port]
        kept = [it for it in self._lines("listens") if int(it.split()[0]) != port]
        (self.folder / "listens").write_text("".join(f"{line}\n" for line in kept))

    async def dial(self, port: int) -> trio.SocketStream:
        if port not in (servers := self._servers()):
            raise ConnectionRefusedError
        return await trio.open_tcp_stream(*servers[port])

    async def changed_files(self) -> list[str]:
        return [path for path, stamp in _files(self.directory) if self._as_copied.get(path) != stamp]

    def last_dialed(self, _address: str) -> Destination:
        """A hook notes each connection just before it makes it. A request's own Host header outranks this."""
        dials = self._lines("dials")
        if len(dials) <= self._dials_seen:
            return Destination(LOCALHOST, self.town_port)
        host, port = dials[self._dials_seen].rsplit(" ", 1)
        self._dials_seen += 1
        return Destination(host, int(port))

    def _servers(self) -> dict[int, tuple[str, int]]:
        rows = map(str.split, self._lines("listens"))
        return self._hidden | {int(asked): (host, int(got)) for asked, host, got in rows}

    def _lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines()

    def _descendants(self, parents: list[str]) -> Iterator[str]:
        assert self.threads is not None
        for parent in parents:
            for thread in self.threads.listed(f"{parent}/task"):
                children = self.threads.read(f"{parent}/task/{thread}/children").decode().split()
                yield from children
                yield from self._descendants(children)


class HookSeal(Seal):
    kind = "hooks"

    def __init__(self, folder: Path, directory: Path, reach: Reach, why: str) -> None:
        super().__init__(folder, directory, reach)
        self.why = why
        self.description = (
            f"Hooks sealed the agent's network, because {why}. Each trial ran in a copy of its folder. "
            "Files elsewhere were not protected, nor were connections made by compiled code."
        )

    @asynccontextmanager
    async def _open(self, folder: Path, nursery: trio.Nursery) -> AsyncIterator[Sandbox]:
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN))
            proc = None
            if _SHOWS_CHILDREN:
                proc = os.open("/proc", os.O_RDONLY)
                stack.callback(os.close, proc)
            sandbox = _HookSandbox(self, folder, nursery, listener.getsockname()[1], proc)
            nursery.start_soon(sandbox.accept, trio.socket.from_stdlib_socket(listener), sandbox.last_dialed)
            stack.callback(nursery.cancel_scope.cancel)
            yield sandbox


def _is_linked(folder: Path) -> bool:
    return folder.name in _LINKED or (folder / "pyvenv.cfg").exists()


def _copy(source: Path, target: Path) -> None:
    """Installed packages are linked, and Town's own output is left out. Raises `InputError`."""
    size = 0
    for top, folders, files in os.walk(source):
        here, there = Path(top), target / os.path.relpath(top, source)
        there.mkdir(parents=True, exist_ok=True)
        folders[:] = [
            name for name in folders if here / name != source / "runs" and here / name not in target.parents
        ]
        for name in [name for name in folders if _is_linked(here / name) or (here / name).is_symlink()]:
            folders.remove(name)
            (there / name).symlink_to(here / name)
        for name in (name for name in files if (here / name).is_file()):
            if (size := size + (here / name).stat().st_size) > COPIED_BYTES_MAX:
                problem = f"holds over {COPIED_BYTES_MAX >> 20} MiB, and each trial needs a copy"
                raise InputError(f"{source} {problem}. Run Town in the agent's own folder.")
            shutil.copy2(here / name, there / name)
    # A script may import from beside its folder.
    with suppress(OSError):
        for sibling in source.parent.iterdir():
            if sibling != source:
                (target.parent / sibling.name).symlink_to(sibling)


def _files(folder: Path) -> Iterator[tuple[str, tuple[int, int]]]:
    for top, folders, names in os.walk(folder):
        folders[:] = [it for it in folders if it != "__pycache__"]
        for name in names:
            with suppress(OSError):
                status = os.stat(path := os.path.join(top, name))
                yield os.path.relpath(path, folder), (status.st_mtime_ns, status.st_size)
