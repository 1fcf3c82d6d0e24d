"""The processes that hold a kernel seal: a keeper for the whole command, and an init for each sandbox.

Each is the first process of its PID namespace and ends when Town's socket closes, so that the kernel
ends all the rest.
"""

from __future__ import annotations

import fcntl
import os
import resource
import shutil
import signal
import socket
import stat
import struct
from contextlib import suppress
from typing import NoReturn

from . import linux
from .orders import Order, become_agent, receive, send, serve

PROCESSES_MAX = 2048
_WRITTEN_BYTES_MAX = "2g"
_CHANGES_MAX = 1000


def main(descriptor: int, folder: str) -> None:
    town = socket.socket(fileno=descriptor)
    town.set_inheritable(False)
    try:
        linux.call("unshare", linux.USERS)
        send(town, {})
        receive(town)  # Town has mapped our user.
        linux.call("unshare", linux.PIDS | linux.MOUNTS | linux.NETWORK)
        if keeper := os.fork():
            town.close()
            os.waitpid(keeper, 0)
            shutil.rmtree(folder, ignore_errors=True)  # Town may have been killed.
            return
        linux.set_read_only("/", True)
        traps = linux.trap_connections()
        send(town, {}, [traps])
        os.close(traps)
    except (OSError, KeyError) as error:
        send(town, {"error": getattr(error, "strerror", "this processor is not known")})
        return
    order, (_, control) = serve(town, lambda *_: True)
    _Init(socket.socket(fileno=control), order).run()


class _Init:
    def __init__(self, town: socket.socket, plan: Order) -> None:
        self._town, self._plan = town, plan
        self._copies: dict[str, int] = {}
        """For each folder that is overlaid, what has been written to it."""

    def run(self) -> NoReturn:
        try:
            # A template starts processes in other sandboxes, so it must stay above their PID namespaces.
            pids = 0 if self._plan["template"] else linux.PIDS
            linux.call("unshare", linux.MOUNTS | linux.NETWORK | linux.IPC | pids)
            if os.fork():
                os._exit(0)
            self._mount_files()
            self._limit_processes()
            _answer_every_address()
            shared = [
                os.open(f"/proc/{path}", os.O_RDONLY)
                for path in ("", *(f"self/ns/{it}" for it in ("pid", "net", "ipc", "mnt")))
            ]
        except OSError as error:
            send(self._town, {"error": error.strerror})
            os._exit(1)
        send(self._town, {}, shared)
        self._execute(*serve(self._town, self._obey))

    def _mount_files(self) -> None:
        plan, held = self._plan, "/proc/self/fd/{}".format
        linux.mount("proc", "/proc", "proc")
        folder = os.open(plan["folder"], os.O_PATH)
        linux.mount("tmpfs", "/dev/shm", "tmpfs", f"size={_WRITTEN_BYTES_MAX}")
        for number, root in enumerate(plan["copied"]):
            upper, work = f"/dev/shm/{number}", f"/dev/shm/{number}.work"
            os.mkdir(upper)
            os.mkdir(work)
            os.chmod(upper, stat.S_IMODE(os.stat(root).st_mode))
            lower = os.open(root, os.O_PATH)
            try:
                linux.mount(
                    "overlay",
                    root,
                    "overlay",
                    f"lowerdir={held(lower)},upperdir={upper},workdir={work},userxattr",
                )
                self._copies[root] = os.open(upper, os.O_RDONLY)
            except OSError:
                if f"{plan['directory']}/".startswith(f"{root}/"):
                    raise  # Any other folder can stay read-only.
        linux.mount("tmpfs", "/dev/shm", "tmpfs", "size=256m")
        os.makedirs(plan["folder"], exist_ok=True)
        linux.bind(held(folder), plan["folder"])
        linux.set_read_only(plan["folder"], False)
        for target, source in plan["replaced"].items():
            with suppress(FileNotFoundError):
                linux.bind(source, target)

    def _limit_processes(self) -> None:
        soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
        if not 0 <= soft <= PROCESSES_MAX:
            resource.setrlimit(resource.RLIMIT_NPROC, (PROCESSES_MAX, hard))
        # Root is exempt from that. Before Linux 6.14 this setting is the whole machine's.
        release = tuple(map(int, os.uname().release.replace("-", ".").split(".")[:2]))
        if release >= (6, 14) and not self._plan["template"]:
            with suppress(OSError), open("/proc/sys/kernel/pid_max", "w") as file:
                file.write(str(PROCESSES_MAX))

    def _obey(self, order: Order, _descriptors: list[int]) -> bool:
        if order["do"] == "socket":
            try:
                with socket.socket(order["family"], order["type"]) as made:
                    send(self._town, {}, [made.fileno()])
            except OSError as error:
                send(self._town, {"error": error.strerror})
        elif order["do"] == "changes":
            send(self._town, {"files": self._changed_files()})
        elif order["do"] == "signal":
            with suppress(ProcessLookupError):
                os.kill(order["pid"], order["number"])
        elif order["do"] == "kill":
            _kill_all_but(order["spared"])
            send(self._town, {})
        return bool(order["do"] == "start")

    def _changed_files(self) -> list[str]:
        found = (
            os.path.normpath(os.path.join(root, folder, name))
            for root, upper in self._copies.items()
            for folder, _, names, _ in os.fwalk(dir_fd=upper)
            for name in names
            if "__pycache__" not in folder
        )
        return [path for _, path in zip(range(_CHANGES_MAX), found)]  # noqa: B905 - for Python 3.9

    def _execute(self, order: Order, descriptors: list[int]) -> NoReturn:
        try:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            become_agent(order, descriptors)
            (linux.keep_power_to_enter if self._plan["template"] else linux.give_up_power)()
            os.execvpe(order["argv"][0], order["argv"], order["env"])
        except OSError as error:
            os.write(2, f"{order['argv'][0]}: {error.strerror}\n".encode())
        os._exit(126)


def _kill_all_but(sessions: list[int]) -> None:
    if not sessions:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        return
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal() and name != "1"):
        with suppress(ProcessLookupError):
            if os.getsid(pid) not in sessions:
                os.kill(pid, signal.SIGKILL)


def _answer_every_address() -> None:
    """As `ip link set lo up`, a second address so that resolvers see a network, and a route for the rest."""
    set_flags, set_address, up = 0x8914, 0x8916, 0x41
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))
        fcntl.ioctl(
            any_socket, set_address, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, b"\x7f\0\0\2")
        )
    local_table, host_scope, local_type, new_route, request_and_create = 255, 254, 2, 24, 0x401
    route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, local_table, 3, host_scope, local_type, 0)
    route += struct.pack("HHI", 8, 4, socket.if_nametoindex("lo"))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(route), new_route, request_and_create, 1, 0) + route)
