"""What stands between a `ProcessTree` and its program. It is run as a script, and imports little.

One such process serves its parent, and forks a keeper for each program. The keeper adopts the program's
orphans, and kills them all when its `orders` pipe closes, which the kernel does if the parent dies.
It writes two lines to `reports`: the program's id, or minus the errno of its start, and its exit status.
"""

import _signal  # type: ignore[import-not-found]  # `signal` and `socket` would double the time to start.
import _socket
import ctypes
import fcntl
import marshal
import os
import select
import sys

DESCRIPTORS_MAX = 200

_PR_SET_CHILD_SUBREAPER = 36
_IGNORED = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM, _signal.SIGPIPE, _signal.SIGXFSZ)
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def _serve(parent: _socket.socket) -> None:
    while True:
        _, attached, _, _ = parent.recvmsg(1, _socket.CMSG_SPACE(4 * DESCRIPTORS_MAX))
        if not attached:
            return
        descriptors = memoryview(attached[0][2]).cast("i").tolist()
        if os.fork() == 0:
            try:
                parent.close()
                _keep(*descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _keep(orders: int, reports: int, *given: int) -> None:
    os.setsid()  # Portable builds of Python, such as conda's, cannot ask that of `posix_spawn`.
    os.set_inheritable(orders, False)
    os.set_inheritable(reports, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    with open(orders, "rb", closefd=False) as file:
        argv, env, cwd, numbers = marshal.load(file)  # Only our parent can write it.
    mark = f"PROCESS_KEEPER_{os.getpid()}"
    if _prctl is None or _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0) != 0:
        env[mark] = "1"
    try:
        leader = _spawn(argv, env, cwd, dict(zip(numbers, given, strict=True)))
    except OSError as error:
        os.write(reports, b"-%d\n" % (error.errno or 0))
        return
    try:
        os.write(reports, b"%d\n" % leader)
        while orders not in select.select([orders, woken], [], [])[0]:
            os.read(woken, 4096)
            if not _reap(leader, reports) and mark not in env:
                return
    finally:
        if mark in env:
            _kill([-leader])
            _kill(marked(mark))
        # Each death hands us the orphans of the next generation.
        while _reap(leader, reports) and (mark in env or _kill(_children())):
            select.select([woken], [], [])
            os.read(woken, 4096)


def _spawn(argv: list[str], env: dict[str, str], cwd: str, given: dict[int, int]) -> int:
    """`given` maps each number that the program will have to the descriptor that we hold."""
    moves = []
    for number, descriptor in given.items():
        above_all = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(given) + 1)
        os.close(descriptor)
        moves.append((os.POSIX_SPAWN_DUP2, above_all, number))
    os.chdir(cwd)
    os.environ["PATH"] = env.get("PATH", os.defpath)
    leader = os.posix_spawnp(argv[0], argv, env, file_actions=moves, setpgroup=0, setsigdef=_IGNORED)
    for _, descriptor, _ in moves:
        os.close(descriptor)
    return leader


def _reap(leader: int, reports: int) -> bool:
    """Collect the dead, and say whether any child lives."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return True
            if pid == leader:
                os.write(reports, b"%d\n" % os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            return False
        except BrokenPipeError:
            continue


def _kill(pids: list[int]) -> bool:
    """False if we may kill none of them, as after `sudo`."""
    killed = False
    for pid in pids:
        try:
            os.kill(pid, _signal.SIGKILL)
        except OSError:
            continue
        killed = True
    return killed


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(pid))
        except (OSError, IndexError):
            continue
    return children


def marked(mark: str) -> list[int]:
    """Where orphans cannot be adopted, as on macOS, they are known by a variable that they inherit."""
    import subprocess

    listing = subprocess.run(["/bin/ps", "axeww", "-o", "pid=,command="], capture_output=True).stdout
    return [int(line.split()[0]) for line in listing.splitlines() if f" {mark}=".encode() in line]


if __name__ == "__main__":
    os.closerange(3, 1024)
    for ignored in (*_IGNORED, _signal.SIGCHLD):
        _signal.signal(ignored, _signal.SIG_IGN)
    _serve(_socket.socket(fileno=0))
