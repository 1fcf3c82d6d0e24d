"""The interpreter actor. It stands for one worker process, and its supervisor replaces both together."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress

import msgspec
import trio

from actors import Actor, ActorCrashed, open_background
from town.tasks.sandbox.backlog import Backlog
from town.tasks.sandbox.dispatch import Dispatcher
from town.tasks.sandbox.messages import Reply, Settings
from town.tasks.sandbox.template import Template

_CHUNK_BYTES = 64 << 10
# Beside its result, a reply holds the trace.
_TRACE_BYTES_MAX = 16 << 20

_decode = msgspec.json.Decoder(Reply).decode


class Worker(Actor[None, None]):
    """Its work comes from the dispatcher, not by mailbox: runs must stay movable until they begin."""

    def __init__(self, template: Template, dispatcher: Dispatcher, settings: Settings) -> None:
        self._template = template
        self._dispatcher = dispatcher
        self._reply_bytes_max = settings.limits.result_bytes + _TRACE_BYTES_MAX
        self.backlog = Backlog(self, settings.memory_bytes)
        self.pid: int | None = None
        self._alive = False
        self._unread = bytearray()
        self._unsent = bytearray()
        self._backlog = trio.lowlevel.ParkingLot()

    async def on_start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.pid = await self._template.fork(theirs)
        self._socket.setblocking(False)
        await trio.lowlevel.wait_readable(self._socket)
        if not self._socket.recv(1):
            raise ConnectionError("a worker process could not confine itself")
        self._alive = True
        self._dispatcher.backlogs.append(self.backlog)

    async def run(self) -> None:
        self._dispatcher.feed()
        async with open_background() as nursery:
            nursery.start_soon(self._send_backlog)
            while self._alive:
                await trio.lowlevel.wait_readable(self._socket)
                self.drain()
                self._dispatcher.feed()
        raise ActorCrashed(f"the worker process {self.pid} died")

    async def on_stop(self) -> None:
        self._alive = False
        self._dispatcher.lose(self.backlog)
        self._socket.close()
        if self.pid:
            with suppress(OSError):  # A template that has died took its workers with it.
                await self._template.end(self.pid)

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._flush()
        if self._unsent:
            self._backlog.unpark()

    def drain(self) -> None:
        while self._alive:
            try:
                chunk = self._socket.recv(_CHUNK_BYTES)
            except BlockingIOError:
                return
            except ConnectionError:
                chunk = b""
            self._unread += chunk
            if not chunk or len(self._unread) > self._reply_bytes_max:
                self._alive = False
                self._dispatcher.lose(self.backlog)
                self.ref.kill()
            elif b"\n" in chunk:
                *lines, self._unread = self._unread.split(b"\n")
                for line in lines:
                    if self._alive:
                        self._dispatcher.receive(self.backlog, _decode(line), len(line))
            if len(chunk) < _CHUNK_BYTES:
                return

    def kill(self) -> None:
        """Stop the process now. The template keeps its id from being reused until `on_stop`."""
        self._alive = False
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.ref.kill()

    def _flush(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:  # The reader is about to see the end too.
            self._unsent.clear()

    async def _send_backlog(self) -> None:
        while True:
            while self._unsent:
                await trio.lowlevel.wait_writable(self._socket)
                self._flush()
            await self._backlog.park()
