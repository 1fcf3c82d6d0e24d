"""Subjects for the Path, served on loopback inside the test's own event loop."""

import json
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_background
from town.base.serving.hosting import listen
from town.evidence.verify import verify
from town.path import PathOptions, load_profile, run_async
from town.server.a2a.defects import Died, serve_seller

CARD_PATH = "/.well-known/agent-card.json"


async def walk(out, url=None, profile="a2a-capability-fulfillment", **options):
    """Run the Path, check that its bundle verifies offline, and return the bundle."""
    bundle = await run_async(PathOptions(load_profile(str(profile)), url=url, **options), out)
    checked = verify(bundle.path)
    assert checked.ok, checked.problems
    assert checked.replayed
    return bundle


def having(bundle, status):
    return [stage.name for stage in bundle.result.stages if stage.status == status]


def note(bundle, name):
    return next(stage.note for stage in bundle.result.stages if stage.name == name)


def write(folder, text, name="task.yaml"):
    (folder / name).write_text(text)
    return folder / name


@asynccontextmanager
async def seller(defect=None):
    listener = listen("127.0.0.1", 0)
    url = listener.url

    async def serve():
        with suppress(Died):
            await serve_seller(listener, defect)

    async with open_background() as nursery:
        nursery.start_soon(serve)
        yield url


def http(body, status=200, headers=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(data)}\r\n{headers}\r\n"
    return head.encode() + data


def task(*texts, state="completed", task_id="t-1"):
    artifacts = [{"artifactId": "a", "parts": [{"kind": "text", "text": text}]} for text in texts]
    return {"kind": "task", "id": task_id, "status": {"state": state}, "artifacts": artifacts}


def text_in(call):
    return call["params"]["message"]["parts"][0]["text"]


def quote(call, **changes):
    return json.dumps(json.loads(text_in(call)) | {"total_cents": 3990} | changes)


class Scripted:
    """An HTTP server with no framework, so that it can send anything.

    `answer(call)` and `card` give a JSON-RPC result or a card, raw bytes, or a function of the stream.
    """

    def __init__(self, answer=lambda call: task(quote(call)), card=None, *, card_path=CARD_PATH, path="/"):
        self.answer, self.card, self.card_path, self.path = answer, card, card_path, path
        self.requests, self.calls = [], []

    @asynccontextmanager
    async def running(self, tls=None):
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.socket.getsockname()[1]}"
        listener = trio.SSLListener(listener, tls, https_compatible=True) if tls else listener
        async with open_background() as nursery:
            await nursery.start(trio.serve_listeners, self._serve, [listener])
            yield self

    async def _serve(self, stream):
        try:
            if request := await self._read(stream):
                reply = self._reply(*request)
                await (reply(stream) if callable(reply) else stream.send_all(reply))
        except trio.BrokenResourceError:
            pass

    async def _read(self, stream):
        data = b""
        async for chunk in stream:
            head, ended, body = (data := data + chunk).partition(b"\r\n\r\n")
            first, *lines = head.decode().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            if ended and len(body) >= int(headers.get("content-length", 0)):
                method, target, _ = first.split()
                self.requests.append((method, target, headers))
                return method, target.partition("?")[0], body
        return None

    def _reply(self, method, path, body):
        if (method, path) == ("GET", self.card_path):
            card = {"name": "Quoter", "url": self.url + self.path} if self.card is None else self.card
            return http(card) if isinstance(card, dict) else card
        if (method, path) != ("POST", self.path):
            return http(b"", 404)
        try:
            call = json.loads(body)
            self.calls.append(call)
            envelope = {"jsonrpc": "2.0", "id": call["id"]}
            result = self.answer(call)
        except (ValueError, LookupError, TypeError):
            return http(b"", 400)
        if isinstance(result, int):
            return http(envelope | {"error": {"code": result, "message": "REMOTE"}})
        return http(envelope | {"result": result}) if isinstance(result, dict) else result
