"""The on-ramp on a large document, and Pulse's schedule with many targets, some of which hang."""

import json
import math
import os
import selectors
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from bench.measure import TOWN, Figure, median_of, seconds
from town.catalog.pulse.history import open_history


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in ("json", "yaml"):
            yield _onramp(Path(scratch, f"api.{suffix}"), 0.2 if quick else 5, repeats=1 if quick else 3)
        yield _pulse(Path(scratch), targets=20 if quick else 500, count=2 if quick else 10)


def _onramp(path: Path, megabytes: float, repeats: int) -> Figure:
    def spell(resources: int) -> str:
        if path.suffix == ".json":
            return json.dumps(_document(resources), separators=(",", ":"))
        return yaml.dump(_document(resources), Dumper=yaml.CSafeDumper)

    resources = math.ceil(megabytes * 1e6 / len(spell(100)) * 100)
    path.write_text(spell(resources))

    def onboard() -> float:
        argv = [TOWN, "onramp", str(path), "--out", tempfile.mkdtemp(dir=path.parent)]
        return seconds(lambda: subprocess.run(argv, check=True, capture_output=True))

    taken = median_of(repeats, onboard)
    work = f"`onramp`, {path.stat().st_size / 1e6:.1f} MB of {path.suffix[1:].upper()}, whole command"
    note = f"{resources * 3:,} operations, with cyclic references"
    return Figure(work, "s", taken, target="3 s for 5 MB", met=taken <= 3, note=note)


def _document(resources: int) -> dict[str, Any]:
    def reference(number: int) -> dict[str, str]:
        return {"$ref": f"#/components/schemas/Thing{number % resources}"}

    def operation(verb: str, number: int) -> dict[str, Any]:
        content = {"application/json": {"schema": reference(number)}}
        return {
            "operationId": f"{verb}Thing{number}",
            "summary": f"{verb} a thing of kind {number}, and answer with its new state.",
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}],
            "responses": {"200": {"description": "The thing.", "content": content}},
        } | ({"requestBody": json.loads(json.dumps({"content": content}))} if verb == "post" else {})

    def schema(number: int) -> dict[str, Any]:
        fields = {f"field{number}_{n}": {"type": "string", "description": f"Field {n}."} for n in range(8)}
        return {"type": "object", "properties": fields | {"next": reference(number + 1)}}

    verbs = ("get", "post", "delete")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Things", "version": "1"},
        "servers": [{"url": "https://things.invalid"}],
        "paths": {f"/things{n}/{{id}}": {v: operation(v, n) for v in verbs} for n in range(resources)},
        "components": {"schemas": {f"Thing{n}": schema(n) for n in range(resources)}},
    }


def _pulse(scratch: Path, targets: int, count: int) -> Figure:
    listed, database = scratch / "targets.json", scratch / "pulse.db"
    with _server() as url:
        listed.write_text(
            json.dumps({f"t{n}": f"{url}/{'ok' if n % 10 else 'hang'}" for n in range(targets)})
        )
        options = ["--targets", listed, "--db", database, "--count", count, "--interval", 1, "--timeout", 2]
        subprocess.run([TOWN, "pulse", *map(str, options)], check=True, capture_output=True)
    with open_history(database) as history:
        probes = [probe for endpoint in history.endpoints() for probe in history.probes(endpoint)]
    up = sorted(probe.latency_ms for probe in probes if not probe.failure)
    late = sorted(probe.late_ms for probe in probes)
    kept = len(probes) == targets * count and len(up) == len(probes) * 9 // 10 and late[-1] < 1000
    return Figure(
        f"`pulse`, {targets} targets each second, a tenth hanging: p99 delay of a probe's start",
        "ms",
        late[len(late) * 99 // 100],
        target="no slot missed, no healthy target down",
        met=kept,
        note=f"{len(up):,} of {len(probes):,} probes up, at a median of {up[len(up) // 2]:.1f} ms",
    )


@contextmanager
def _server() -> Iterator[str]:
    """Answers `/ok` at once and anything else never, at little cost to the processor."""

    def serve() -> None:
        while True:
            for key, _ in selector.select():
                if key.fd == stop:
                    return
                if key.fileobj is listener:
                    selector.register(connection := listener.accept()[0], selectors.EVENT_READ, connection)
                elif not (request := key.data.recv(4096)):
                    selector.unregister(key.data)
                    key.data.close()
                elif request.startswith(b"GET /ok "):
                    key.data.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    stop, ask_to_stop = os.pipe()
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
        selectors.DefaultSelector() as selector,
    ):
        selector.register(listener, selectors.EVENT_READ)
        selector.register(stop, selectors.EVENT_READ)
        (thread := threading.Thread(target=serve)).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            os.close(ask_to_stop)
            thread.join()
            os.close(stop)
