"""What a sandbox's threads are doing, as Linux shows it in /proc."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from town.surround.seal.guest.town_guest.linux import NUMBERS

_NEVER = {"0xffffffff", "0xffffffffffffffff"}


def _pointer(place: int) -> Callable[[list[str]], bool]:
    return lambda arguments: arguments[place] != "0x0"


def _milliseconds(place: int) -> Callable[[list[str]], bool]:
    return lambda arguments: arguments[place] not in _NEVER


def _always(_arguments: list[str]) -> bool:
    return True


# For each call that can wait: its number on x86-64 and on ARM, and whether it was given a timeout.
_WAITS: dict[str, tuple[int, int | None, Callable[[list[str]], bool]]] = {
    "poll": (7, None, _milliseconds(2)),
    "select": (23, None, _pointer(4)),
    "nanosleep": (35, 101, _always),
    "rt_sigtimedwait": (128, 137, _pointer(2)),
    "futex": (202, 98, _pointer(3)),
    "restart_syscall": (219, 128, _always),
    "clock_nanosleep": (230, 115, _always),
    "epoll_wait": (232, None, _milliseconds(3)),
    "pselect6": (270, 72, _pointer(4)),
    "ppoll": (271, 73, _pointer(2)),
    "epoll_pwait": (281, 22, _milliseconds(3)),
    "io_uring_enter": (426, 426, _always),
    "epoll_pwait2": (441, 441, _pointer(3)),
}
_IS_TIMED = {str(row[os.uname().machine != "x86_64"]): row[2] for row in _WAITS.values()}
_TRAPPED = {str(NUMBERS.get(name)) for name in ("connect", "listen")}


@dataclass(frozen=True)
class Threads:
    proc: int
    """A descriptor of the /proc in which they have the ids that they know themselves by."""
    pids: Callable[[], Iterable[int | str]]

    def asleep(self) -> dict[int, bytes] | None:
        """For each thread, a mark that changes whenever it runs. None if any is running now."""
        marks = {}
        for pid in self.pids():
            for thread in self.listed(f"{pid}/task"):
                status = self.read(f"{pid}/task/{thread}/status")
                if not status:
                    return None  # It has just ended, which may have woken another.
                if (state := status.partition(b"\nState:\t")[2][:1]) in b"RDX":
                    return None
                if state == b"Z" and b"\nPPid:\t0\n" in status:
                    return None  # A template, which is out of sight, has yet to report it.
                if state != b"Z":
                    marks[int(thread)] = status.partition(b"\nvoluntary_ctxt_switches")[2]
        return marks

    def wait_of(self, thread: int) -> Literal["timed", "untimed", "trapped"]:
        """In doubt it is timed, and may end by itself. A trapped one waits for Town to let it connect."""
        number, *arguments = self.read(f"{thread}/syscall").decode().split() or ["unreadable"]
        if number in _TRAPPED:
            return "trapped"
        return "timed" if not arguments or _IS_TIMED.get(number, lambda _: False)(arguments) else "untimed"

    def listed(self, folder: str) -> list[str]:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY, dir_fd=self.proc)
            try:
                return [name for name in os.listdir(descriptor) if name.isdecimal()]
            finally:
                os.close(descriptor)
        return []

    def read(self, file: str) -> bytes:
        with suppress(OSError):
            descriptor = os.open(file, os.O_RDONLY, dir_fd=self.proc)
            try:
                return os.read(descriptor, 1 << 16)
            finally:
                os.close(descriptor)
        return b""
