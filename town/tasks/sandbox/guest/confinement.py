"""The wall behind the interpreter's own: even native code in a worker could only compute and answer.

Everywhere, the process can open no file or socket and start no other. On Linux its memory is capped too,
and on x86-64 and AArch64 the kernel refuses every system call that is not listed here.
"""

import ctypes
import errno
import os
import resource
import signal
import struct
import sys

# The numbers on x86-64 and on AArch64.
_ALLOWED_CALLS = {
    "read": (0, 63),
    "write": (1, 64),
    "recvfrom": (45, 207),
    "sendto": (44, 206),
    "brk": (12, 214),
    "mmap": (9, 222),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "mprotect": (10, 226),
    "madvise": (28, 233),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "rt_sigreturn": (15, 139),
    "restart_syscall": (219, 128),
    "exit_group": (231, 94),
}
# The kernel's name for each, and its column above.
_ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_SET_PARENT_DEATH_SIGNAL, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES, _FILTER_MODE = 1, 22, 38, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_OFFSET, _ARCHITECTURE_OFFSET = 0, 4
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def confine(memory_bytes: int) -> None:
    """Nothing can undo it. Raises `OSError` if the system refuses any part."""
    os.environ.clear()
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))
    if sys.platform != "linux":
        return
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    _prctl(_SET_NO_NEW_PRIVILEGES, 1)
    if (architecture := _ARCHITECTURES.get(os.uname().machine)) and sys.maxsize > 2**32:
        instructions = _allowing_listed_calls(*architecture)
        program = _Filter(len(instructions), b"".join(struct.pack("HBBI", *each) for each in instructions))
        _prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program))


def _allowing_listed_calls(architecture: int, column: int) -> list[tuple[int, int, int, int]]:
    """Each instruction is an operation, how many to skip if it holds and if not, and an operand."""
    calls = [numbers[column] for numbers in _ALLOWED_CALLS.values()]
    return [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 0, len(calls) + 1, architecture),
        (_LOAD, 0, 0, _CALL_OFFSET),
        *((_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (_RETURN, 0, 0, _REFUSE),
        (_RETURN, 0, 0, _ALLOW),
    ]


def _prctl(option: int, first: int, second: int = 0) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
