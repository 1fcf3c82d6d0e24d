"""Connections that say nothing cannot keep others out."""

import resource
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.daemon.rig import Run, daemon_in, request
from tests.support import wait_for

OPENINGS = [
    b"",
    b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
    b"POST /v1/tasks/run HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 100\r\n\r\n{",
    b"GET /ws HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
]

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it reads Linux's /proc")


def limited_to(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_idle_sockets_give_way_to_callers_and_closed_ones_are_freed_at_once(tmp_path):
    with daemon_in(tmp_path, preexec_fn=limited_to(128, 200)) as daemon:
        assert resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE) == (200, 200)
        run = Run.create(daemon.url, lease_seconds=600)
        with run.socket("seller") as seller, ExitStack() as idlers:
            seller.call("subscribe", consumer="c")
            for number in range(700):
                address = ("127.0.0.1", int(daemon.url.rpartition(":")[2]))
                idlers.enter_context(socket.create_connection(address)).sendall(OPENINGS[number % 4])
            assert request(daemon.url, "GET", "/health")[0] == 200
            assert run.join("buyer").send()[0] == 202
            assert len(seller.pushed()) == 1
        wait_for(lambda: len(list(Path(f"/proc/{daemon.pid}/fd").iterdir())) < 50)
