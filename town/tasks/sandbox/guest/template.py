"""A process that has loaded the interpreter and does nothing but fork workers from itself.

A new worker is therefore ready in milliseconds, and is born without any agent's data. A request is one
process id: 0, sent with a socket, asks for a worker on that socket, and any other ends that worker.
"""

import gc
import os
import signal
import socket
import struct
import sys
from contextlib import suppress
from typing import NoReturn

import msgspec

from protocol.atl import AtlError, Interpreter
from town.tasks.sandbox.guest.confinement import confine
from town.tasks.sandbox.guest.serving import Server
from town.tasks.sandbox.messages import Settings

PID = struct.Struct("!i")

# A worker cannot open files, so whatever the interpreter would import late has to be loaded here.
_WARM_UP = "fn main(é='\\N{DIGIT ONE}'):\n  S n = [n * 2 for n in range(2)]\n  D misspelt"


def main() -> NoReturn:
    control, settings = socket.socket(fileno=0), msgspec.json.decode(sys.argv[1], type=Settings)
    _warm_up(settings)
    try:
        _serve(control, settings)
    finally:
        # However the parent went, no worker outlives it, not even one that is spinning.
        os.killpg(0, signal.SIGKILL)
    sys.exit()


def _warm_up(settings: Settings) -> None:
    interpreter = Interpreter(limits=settings.limits)
    with suppress(AtlError):
        interpreter.define(_WARM_UP)
        interpreter.call("main")
    "".encode("utf-8-sig")
    gc.freeze()


def _serve(control: socket.socket, settings: Settings) -> None:
    workers = set()
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, PID.size, 1)
        if not request:
            return
        [pid] = PID.unpack(request)
        if descriptors:
            pid = os.fork() or _become_worker(descriptors[0], settings)
            os.close(descriptors[0])
            workers.add(pid)
        elif pid in workers:
            workers.remove(pid)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        control.sendall(PID.pack(pid))


def _become_worker(descriptor: int, settings: Settings) -> NoReturn:
    try:
        os.closerange(0, descriptor)
        server = Server(socket.socket(fileno=descriptor), settings.limits)
        confine(settings.memory_bytes)
        server.serve()
    finally:
        os._exit(1)
