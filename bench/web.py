"""The daemon over HTTP: what a call costs beside a bare ASGI app, and durable cycles beside FastAPI."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import trio
from msgspec import json

from bench._load import BODY, Daemon, create_run, daemon_on
from bench.measure import Figure, side_by_side

_CYCLES = {1: 1_500, 64: 40_000, 256: 100_000}
_CALLS = 2_000


class _Caller:
    """HTTP on one socket, with next to no work of its own, so that the server is what is measured."""

    def __init__(self, url: str, run_id: str) -> None:
        self._port, self._run_id, self._socket = int(url.rpartition(":")[2]), run_id, None
        self.session = ""

    def call(self, method: str, path: str, request: object = None):
        if self._socket is None:
            self._socket = socket.create_connection(("127.0.0.1", self._port)).makefile("rwb")
        body = b"" if request is None else json.encode(request)
        head = (
            f"{method} /runs/{self._run_id}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Length: {len(body)}\r\nContent-Type: application/json\r\n"
            f"X-Town-Session: {self.session}\r\n\r\n"
        )
        self._socket.write(head.encode() + body)
        self._socket.flush()
        status, headers = self._socket.readline(), {}
        while line := self._socket.readline().strip().lower():
            name, _, value = line.partition(b": ")
            headers[name] = value
        answer = self._socket.read(int(headers[b"content-length"]))
        assert status.split()[1] < b"300", (status, answer)
        if headers.get(b"connection") == b"close":
            self._socket = None
        return json.decode(answer)


def _in_town(daemon: Daemon) -> _Caller:
    run = trio.run(create_run, daemon.url, ["worker"])
    caller = _Caller(daemon.url, run.run_id)
    caller.session = caller.call("POST", "/join", {"name": "worker", "token": run.join_tokens["worker"]})[
        "session"
    ]
    return caller


def _at_peer(peer: Daemon) -> _Caller:
    return _Caller(peer.url, uuid4().hex)


def _order(number: int) -> dict:
    return {"message_id": f"m-{number}", "to": "worker", "kind": "order", "body": BODY}


def _cycles_a_second(connect: Callable[[], _Caller], count: int, window: int) -> float:
    """Each window's acks ride on the claim of the next."""
    caller, acks, done = connect(), [], 0
    started = time.perf_counter()
    for first in range(0, count, window):
        caller.call("POST", "/messages/many", {"items": [_order(first + it) for it in range(window)]})
        answer = caller.call("POST", "/inbox/claim/many", {"limit": window, "acks": acks})
        assert (len(answer["claims"]), answer["refused"]) == (window, {})
        acks = [
            {"message_id": it["message_id"], "fence": it["fence"], "status": "processed"}
            for it in answer["claims"]
        ]
        done += window
    caller.call("POST", "/inbox/claim/many", {"limit": window, "acks": acks})
    return done / (time.perf_counter() - started)


def _cpu_us_a_send(server: Daemon, connect: Callable[[], _Caller], count: int, *, main_thread: bool) -> float:
    """The daemon's main thread does all but the write."""

    def cpu_us() -> float:
        tasks = Path(f"/proc/{server.pid}/task").glob(str(server.pid) if main_thread else "*")
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1000

    caller = connect()
    caller.call("POST", "/messages", _order(count))
    before = cpu_us()
    for number in range(count):
        caller.call("POST", "/messages", _order(number))
    return (cpu_us() - before) / count


@contextmanager
def _peer(kind: str, folder: str) -> Iterator[Daemon]:
    argv = [sys.executable, "-m", "bench._web_peers", kind, folder]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Daemon(process.stdout.readline().strip(), process.pid)
        finally:
            process.terminate()


def run(quick: bool) -> Iterable[Figure]:
    scale, repeats = (5, 1) if quick else (1, 3)
    with (
        tempfile.TemporaryDirectory() as folder,
        daemon_on(f"{folder}/town.db") as daemon,
        _peer("bare", folder) as bare,
        _peer("fastapi", folder) as fastapi,
    ):
        town, cost = partial(_in_town, daemon), partial(_cpu_us_a_send, count=_CALLS // scale)
        costs = side_by_side(
            repeats,
            {
                "Town": partial(cost, daemon, town, main_thread=True),
                "with the write": partial(cost, daemon, town, main_thread=False),
                "bare": partial(cost, bare, partial(_at_peer, bare), main_thread=True),
            },
        )
        yield Figure(
            "CPU for one send over HTTP, less its write",
            "µs",
            costs["Town"],
            {"a bare ASGI app on Hypercorn": costs["bare"]},
            "at most 1.3x that",
            costs["Town"] <= 1.3 * costs["bare"],
            f"{costs['with the write']:.0f} µs with the write",
        )
        sides = {"Town": town, "FastAPI on uvicorn": partial(_at_peer, fastapi)}
        for window, count in _CYCLES.items():
            drives = {
                name: partial(_cycles_a_second, it, count // scale, window) for name, it in sides.items()
            }
            rates = side_by_side(repeats, drives)
            rate, target = rates.pop("Town"), "10,000" if window > 1 else ""
            work = f"durable send, claim, ack over HTTP, {window} a batch"
            yield Figure(work, "cycles/s", rate, rates, target, rate >= 10_000 if target else None)
