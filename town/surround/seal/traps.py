"""The `connect` and `listen` calls that sealed processes are waiting in.

No socket can listen on every port. So Town is asked about each connection, and changes its port.
"""

import fcntl
import os
import select
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import trio

from town.surround.seal.guest.town_guest import linux

_RECEIVE, _RESPOND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("QI4xi12x6Q")


@dataclass(frozen=True)
class Trap:
    """Its methods raise `OSError` if the caller has been killed meanwhile."""

    thread: int
    is_connect: bool
    descriptor: int
    argument: int

    def network(self) -> int:
        return os.stat(f"/proc/{self.thread}/ns/net").st_ino

    def is_tcp(self) -> bool:
        return os.getxattr(f"/proc/{self.thread}/fd/{self.descriptor}", "system.sockprotoname").startswith(
            b"TCP"
        )

    def dialed(self) -> tuple[str, int]:
        with self._memory() as memory:
            address = os.pread(memory, 24, self.argument)
        if struct.unpack_from("H", address)[0] == socket.AF_INET6:
            return socket.inet_ntop(socket.AF_INET6, address[8:]), int.from_bytes(address[2:4])
        return socket.inet_ntoa(address[4:8]), int.from_bytes(address[2:4])

    def redirect(self, port: int) -> None:
        with self._memory() as memory:
            os.pwrite(memory, port.to_bytes(2), self.argument + 2)

    def listen(self) -> tuple[str, int]:
        """Do it on the caller's behalf, so that the address can be dialed at once."""
        with open(f"/proc/{self.thread}/status") as status:
            pid = next(int(line.split()[1]) for line in status if line.startswith("Tgid:"))
        with socket.socket(fileno=linux.copy_descriptor(pid, self.descriptor)) as server:
            server.listen()
            host, port = server.getsockname()[:2]
            return host, port

    @contextmanager
    def _memory(self) -> Iterator[int]:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDWR)
        try:
            yield memory
        finally:
            os.close(memory)


async def traps(source: int) -> AsyncIterator[Trap]:
    """Each call goes on when the next is asked for. They end with the last sealed process."""
    state = select.poll()
    state.register(source, select.POLLIN)
    while True:
        await trio.lowlevel.wait_readable(source)
        if not (events := state.poll(0)):
            continue
        if not events[0][1] & select.POLLIN:
            return
        with suppress(FileNotFoundError, InterruptedError):  # The caller was interrupted.
            notification = fcntl.ioctl(source, _RECEIVE, bytes(_NOTIFICATION.size))
            number, thread, call, descriptor, argument, *_ = _NOTIFICATION.unpack(notification)
            yield Trap(thread, call == linux.NUMBERS["connect"], descriptor & 0xFFFFFFFF, argument)
            fcntl.ioctl(source, _RESPOND, struct.pack("QqiI", number, 0, 0, _CONTINUE))
