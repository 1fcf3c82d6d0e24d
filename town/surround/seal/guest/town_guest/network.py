"""The network rule, where no kernel holds it: every connection goes to Town, unless it is let through."""

from __future__ import annotations

import errno
import os
import socket
import zlib
from typing import Any

from .imports import when_imported
from .settings import SETTINGS, in_folder

_LOCAL = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", "::ffff:127.0.0.1")
_INTERNET = (socket.AF_INET, socket.AF_INET6)

_names: dict[str, str] = {}
"""By the address that each was given."""
_asked_ports: dict[int, int] = {}
"""The port that the agent asked for, by the one that it got."""


def install() -> None:
    from .waits import replace_uvloop

    module: Any = socket
    real, resolve = module.socket.__base__, module.getaddrinfo

    def getaddrinfo(
        host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        name = (host.decode() if isinstance(host, bytes) else host or "").lower().rstrip(".")
        if name in _LOCAL or flags & socket.AI_NUMERICHOST:
            return resolve(host, port, family, type, proto, flags)
        if any(name == allowed for allowed, _ in SETTINGS["reach"]):
            found = resolve(host, port, family, type, proto, flags)
        else:
            made_up = socket.inet_ntoa(
                (127 << 24 | 1 << 22 | zlib.crc32(name.encode()) >> 10).to_bytes(4, "big")
            )
            found = resolve(made_up, port, socket.AF_INET, type, proto)
        _names.update((entry[4][0], name) for entry in found)
        return found

    def bind(self: socket.socket, address: Any) -> None:
        if self.family not in _INTERNET or self.type != socket.SOCK_STREAM:
            return real.bind(self, address)  # type: ignore[no-any-return]
        real.bind(self, (_loopback(self), 0))
        _asked_ports[self.getsockname()[1]] = address[1]
        return None

    def listen(self: socket.socket, *backlog: int) -> None:
        real.listen(self, *backlog)
        if self.family in _INTERNET:
            host, port = self.getsockname()[:2]
            _note("listens", f"{_asked_ports.get(port) or port} {host} {port}")

    module.getaddrinfo = getaddrinfo
    module.gethostbyname = lambda host: getaddrinfo(host, 0, socket.AF_INET)[0][4][0]
    module.gethostbyname_ex = lambda host: (host, [], [module.gethostbyname(host)])
    module.gethostbyaddr = lambda host: ("localhost", [], ["127.0.0.1"])
    module.socket.bind, module.socket.listen = bind, listen
    module.socket.connect = lambda self, address: real.connect(self, _route(self, address))
    module.socket.connect_ex = lambda self, address: real.connect_ex(self, _route(self, address))
    module.socket.sendto = lambda self, *args: real.sendto(self, *args[:-1], _route(self, args[-1]))
    module.socket.sendmsg = lambda self, *args: real.sendmsg(
        self, *args[:3], *(_route(self, it) for it in args[3:])
    )
    when_imported("uvloop", replace_uvloop)  # It dials without this module.


def _route(sock: socket.socket, address: Any) -> Any:
    if sock.family not in _INTERNET:
        if not os.fsdecode(address).startswith(SETTINGS["folder"]):
            raise OSError(errno.ECONNREFUSED, "Town lets no socket outside the trial be reached")
        return address
    name, port = _names.get(address[0], address[0]).lower(), address[1]
    name = "localhost" if name in _LOCAL else name
    if [name, port] in SETTINGS["reach"] or [name, 0] in SETTINGS["reach"]:
        return address
    if name == "localhost" and (own := _own_server(port)):
        return (own[0] if (":" in own[0]) == (sock.family == socket.AF_INET6) else _loopback(sock), own[1])
    if port != SETTINGS["port"]:
        _note("dials", f"{name} {port}")
    return ("::ffff:127.0.0.1" if sock.family == socket.AF_INET6 else "127.0.0.1", SETTINGS["port"])


def _own_server(port: int) -> tuple[str, int] | None:
    with open(in_folder("listens")) as file:
        rows = [line.split() for line in file]
    return next(((host, int(got)) for asked, host, got in reversed(rows) if str(port) in (asked, got)), None)


def _loopback(sock: socket.socket) -> str:
    return "::1" if sock.family == socket.AF_INET6 else "127.0.0.1"


def _note(name: str, line: str) -> None:
    with open(in_folder(name), "a") as file:
        file.write(f"{line}\n")
