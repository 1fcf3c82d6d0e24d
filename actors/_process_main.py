"""What the child of a `ProcessActor` runs."""

import os
import pkgutil
import resource
import socket
import sys
import threading

import msgspec
import trio

from actors._links import StreamLink
from actors._policy import Restart
from actors._process import Launch
from actors._remote import expose
from actors._supervisor import open_supervisor


def _die_with_parent() -> None:
    """The parent holds our stdin open and never writes, so its end means that the parent is gone."""
    os.read(0, 1)
    os._exit(1)


async def _serve(descriptor: int) -> None:
    link = StreamLink(trio.SocketStream(trio.socket.from_stdlib_socket(socket.socket(fileno=descriptor))))
    launch = msgspec.json.decode(await link.receive(), type=Launch)
    sys.path[:] = launch.import_path
    target = pkgutil.resolve_name(launch.target)
    if launch.memory_bytes_max is not None:
        resource.setrlimit(resource.RLIMIT_DATA, (launch.memory_bytes_max, launch.memory_bytes_max))
    # Deadlines, restarts and reporting are the parent's business.
    async with open_supervisor(observer=lambda notice: None) as supervisor:
        ref = await supervisor.spawn(
            target.__name__, lambda: target(*launch.args), restart=Restart.TEMPORARY, deadline_s=float("inf")
        )
        await link.send(b"ready")
        await expose(ref, link, accepts=target.accepts)


if __name__ == "__main__":
    threading.Thread(target=_die_with_parent, daemon=True).start()
    trio.run(_serve, int(sys.argv[1]))
