"""What the child of a `ProcessActor` runs."""

import fcntl
import math
import os
import pkgutil
import resource
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any

import msgspec
import trio

from actors._errors import ActorError, LinkClosed
from actors._links import Link, StreamLink
from actors._policy import Notice, Restart
from actors._process import Answered, Ended, Launch
from actors._ref import Ref
from actors._supervisor import open_supervisor
from actors._tasks import open_background

_TRACEBACK_CHARACTERS_MAX = 1 << 16


def _die_with_parent() -> None:
    """The parent holds our stdin open and never writes, so its end means that the parent is gone."""
    if sys.platform == "linux":
        # The kernel does the killing, so it works even while a computation holds the GIL.
        fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


async def _answer(link: Link, value: object) -> None:
    await link.send(msgspec.json.encode(Answered(msgspec.Raw(msgspec.json.encode(value)))))


async def _relay(link: Link, ref: Ref[Any, Any]) -> None:
    """Pass messages to the actor until it ends or the parent closes the link."""
    decode = msgspec.json.Decoder(ref._messages.expected).decode
    listening = trio.CancelScope()

    async def watch() -> None:
        await ref.wait_closed()
        listening.cancel()

    async with open_background() as nursery:
        nursery.start_soon(watch)
        with listening, suppress(ActorError):
            async for frame in link:
                with trio.CancelScope(shield=True):  # An actor may answer and exit in one turn.
                    await _answer(link, await ref.ask(decode(frame), timeout_s=math.inf))


async def _host(link: Link) -> None:
    """Raises what crashed the actor. Deadlines and restarts are the parent's business."""
    launch = msgspec.json.decode(await link.receive(), type=Launch)
    sys.path[:] = launch.import_path
    target = pkgutil.resolve_name(launch.target)
    # macOS refuses a limit below the address space that a process starts with, and would not enforce it.
    if launch.memory_bytes_max is not None and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (launch.memory_bytes_max, launch.memory_bytes_max))
    notices: list[Notice] = []
    async with open_supervisor(observer=notices.append) as supervisor:
        ref = await supervisor.spawn(
            target.__name__, lambda: target(*launch.args), restart=Restart.TEMPORARY, deadline_s=math.inf
        )
        await _answer(link, None)
        await _relay(link, ref)
    if notices and notices[0].error is not None:
        raise notices[0].error


async def _serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    link = StreamLink(trio.SocketStream(trio.socket.from_stdlib_socket(socket.socket(fileno=descriptor))))
    ended = Ended()
    try:
        await _host(link)
    except Exception:
        ended = Ended(traceback.format_exc()[-_TRACEBACK_CHARACTERS_MAX:].encode(errors="replace").decode())
    sys.stdout.flush()
    with suppress(LinkClosed):
        await link.send(msgspec.json.encode(ended))


if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, daemon=True).start()
    trio.run(_serve, int(sys.argv[1]))
