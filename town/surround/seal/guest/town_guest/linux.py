"""The system calls that Python does not offer. Each raises `OSError`."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Any

MOUNTS, IPC, USERS, PIDS, NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000

_ARCHITECTURES = {
    "x86_64": {"audit": 0xC000003E, "connect": 42, "listen": 50, "seccomp": 317},
    "aarch64": {"audit": 0xC00000B7, "connect": 203, "listen": 201, "seccomp": 277},
}
NUMBERS = _ARCHITECTURES.get(os.uname().machine, {})

_PIDFD_OPEN, _PIDFD_GETFD, _MOUNT_SETATTR = 434, 438, 442
_NET_ADMIN, _SYS_CHROOT, _SYS_ADMIN = 12, 18, 21
_DROP_FROM_BOUNDING_SET, _AMBIENT = 24, 47
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    words = [
        os.fsencode(it) if isinstance(it, str) else ctypes.c_long(it) if isinstance(it, int) else it
        for it in arguments
    ]
    if (result := int(getattr(_libc, name)(*words))) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def mount(
    source: str, target: str, kind: str | None = None, options: str | None = None, flags: int = 0
) -> None:
    call("mount", source, target, kind, flags, options)


def bind(source: str, target: str) -> None:
    mount(source, target, flags=0x1000)


def set_read_only(path: str, read_only: bool) -> None:
    """For the mount at `path` and all below it, which also stop following the rest of the system."""
    change = struct.pack("4Q", read_only, not read_only, 1 << 18, 0)
    call("syscall", _MOUNT_SETATTR, -100, path, 0x8000, change, len(change))


def copy_descriptor(pid: int, descriptor: int) -> int:
    process = call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def trap_connections() -> int:
    """From now on, `connect` and `listen` wait for whoever holds the descriptor that this returns."""
    load, jump_if_equal, finish, allow, notify = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
    steps = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, 3, NUMBERS["audit"]),
        (load, 0, 0, 0),
        (jump_if_equal, 2, 0, NUMBERS["connect"]),
        (jump_if_equal, 1, 0, NUMBERS["listen"]),
        (finish, 0, 0, allow),
        (finish, 0, 0, notify),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    new_listener, keep_speculation = 8, 4
    return call("syscall", NUMBERS["seccomp"], 1, new_listener | keep_speculation, program)


def keep_power_to_enter() -> None:
    """Let the next program enter namespaces, which a user other than root otherwise cannot."""
    kept = 1 << _SYS_CHROOT | 1 << _SYS_ADMIN
    _set_capabilities(kept | (_permitted() if os.getuid() == 0 else 0), inheritable=kept)
    for capability in (_SYS_CHROOT, _SYS_ADMIN):
        call("prctl", _AMBIENT, 2, capability, 0, 0)


def give_up_power() -> None:
    """Even root then cannot change the mounts or the network."""
    if os.getuid() != 0:
        return _set_capabilities(0)
    for capability in (_NET_ADMIN, _SYS_ADMIN):
        call("prctl", _DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
    return _set_capabilities(_permitted() & ~(1 << _NET_ADMIN | 1 << _SYS_ADMIN))


def _permitted() -> int:
    sets = ctypes.create_string_buffer(24)
    call("capget", ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0)), sets)
    return int(struct.unpack("6I", sets.raw)[1])


def _set_capabilities(permitted: int, inheritable: int = 0) -> None:
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    call("capset", header, struct.pack("6I", permitted, permitted, inheritable, 0, 0, 0))
