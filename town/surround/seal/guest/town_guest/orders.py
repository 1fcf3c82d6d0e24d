"""Taking Town's orders over a packet socket. Each is a JSON object, with any descriptors beside it."""

from __future__ import annotations

import fcntl
import json
import os
import select
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

BYTES_MAX = 1 << 20
DESCRIPTORS_MAX = 16
END_OF_LOG = "\n"
"""Town adds this to the log of a clean run's imports, once that run is over."""

Order = dict[str, Any]


def send(town: socket.socket, message: Order, descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(town, [json.dumps(message).encode()], descriptors)


def receive(town: socket.socket) -> tuple[Order, list[int]]:
    """Ends the process once Town has gone."""
    with suppress(ConnectionError):
        data, descriptors, _, _ = socket.recv_fds(town, BYTES_MAX, DESCRIPTORS_MAX)
        if data:
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            return json.loads(data), descriptors
    os._exit(0)


def serve(town: socket.socket, forks: Callable[[Order, list[int]], bool]) -> tuple[Order, list[int]]:
    """Carry out orders for ever. If `forks` says so of one, return it, but only in a new process.

    The first descriptor of such an order is told, in a line, how that process ends.
    """
    heard, rung = os.pipe()
    os.set_blocking(rung, False)
    signal.set_wakeup_fd(rung)
    earlier = signal.signal(signal.SIGCHLD, lambda *_: None)
    children: dict[int, int] = {}
    while True:
        if heard in select.select([town.fileno(), heard], [], [])[0]:
            os.read(heard, 4096)
            _reap(children)
            continue
        order, descriptors = receive(town)
        if forks(order, descriptors):
            if (pid := os.fork()) == 0:
                break
            children[pid] = descriptors.pop(0)
        for descriptor in descriptors:
            os.close(descriptor)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, earlier)
    for descriptor in (heard, rung, town.detach(), *children.values()):
        os.close(descriptor)
    return order, descriptors


def become_agent(order: Order, descriptors: Sequence[int]) -> None:
    """Take the order's folder and files. The descriptors are the report's, then those from 0 up."""
    # Out of the way first, since one may have a number that another is to get.
    report, *files = (fcntl.fcntl(it, fcntl.F_DUPFD_CLOEXEC, DESCRIPTORS_MAX) for it in descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    os.setsid()
    os.write(report, b"%d\n" % os.getpid())
    os.close(report)
    for number, descriptor in enumerate(files):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(order["directory"])


def _reap(children: dict[int, int]) -> None:
    """A child stays in sight until Town has been told, or its sandbox would seem to be idle."""
    with suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if (report := children.pop(ended.si_pid, None)) is not None:
                with suppress(OSError):
                    os.write(
                        report, b"%d\n" % (ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1))
                    )
                os.close(report)
            os.waitpid(ended.si_pid, 0)
