"""A model provider on loopback that answers from a script and keeps what it was sent."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import h11
import trio

from actors import open_background
from town.agents.models import choose_model, open_model
from town.agents.models.endpoint import Retries

KEY = "sk-test-0123456789abcdef"
HANG, DROP = "hang", "drop"


@dataclass
class Provider:
    """Each step is a JSON body, (status, body, headers), HANG, DROP or a function of the request's JSON."""

    script: list
    url: str = ""
    requests: list = field(default_factory=list)

    async def serve(self, stream):
        async with stream:
            connection, body = h11.Connection(h11.SERVER), b""
            while not isinstance(event := connection.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    connection.receive_data(await stream.receive_some())
                elif isinstance(event, h11.Request):
                    request = event
                elif isinstance(event, h11.Data):
                    body += event.data
                else:
                    return
            headers = {name.decode(): value.decode() for name, value in request.headers}
            self.requests.append(
                {"path": request.target.decode(), "headers": headers, "json": json.loads(body)}
                | {"at": trio.current_time()}
            )
            step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
            if step == HANG:
                await trio.sleep_forever()
            if step != DROP:
                await stream.send_all(_response(step(json.loads(body)) if callable(step) else step))


def _response(step):
    status, body, headers = step if isinstance(step, tuple) else (200, step, {})
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = headers | {"Content-Length": len(data), "Connection": "close"}
    lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + data


@asynccontextmanager
async def providing(*script):
    provider = Provider(list(script))
    async with open_background() as nursery:
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        provider.url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
        await nursery.start(trio.serve_listeners, provider.serve, listeners)
        yield provider


@asynccontextmanager
async def model_answering(*script, name="small", path="/v1"):
    """A real client, with short waits, and its provider."""
    async with providing(*script) as provider:
        choice = choose_model(name, {"TOWN_MODEL_URL": provider.url + path, "TOWN_MODEL_KEY": KEY})
        async with open_model(choice, mock=None) as model:
            model.retries = Retries(first_wait_s=0.002)
            yield model, provider


def completion(text=None, calls=(), *, usage=(11, 3), finish="stop"):
    """An OpenAI-style answer. Each call is (name, arguments as the server writes them)."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(calls)
        ]
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], **counts}


def failure(status, message="busy", **headers):
    return status, {"error": {"message": message}}, {k.replace("_", "-"): v for k, v in headers.items()}
