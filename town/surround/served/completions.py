"""The server's side of OpenAI's chat completions."""

import json
import secrets
import time

from msgspec import Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, ToolCall, ToolResult, Turn, User

BYTES_PER_TOKEN = 4
"""Usage is reported for the sake of agents that keep a budget."""

Content = str | list[Json] | None

_CUT_ARGUMENTS = '{"cut": "sho'


class Message(Struct):
    role: str
    content: Content = None

    @property
    def turn(self) -> Turn:
        text = text_in(self.content)
        if self.role in ("tool", "function"):
            return ToolResult("", text)
        return Assistant(text) if self.role == "assistant" else User(text)


class Request(Struct):
    messages: list[Message]
    model: str = "scripted"
    stream: bool | None = None


def text_in(content: Content) -> str:
    return "".join(str(it.get("text", "")) for it in content) if isinstance(content, list) else content or ""


def function_of(call: ToolCall) -> Json:
    written = _CUT_ARGUMENTS if call.arguments is None else json.dumps(call.arguments)
    return {"name": call.name, "arguments": written}


def whole(asked: Request, turn: Assistant, prompt_bytes: int) -> Json:
    calls = [
        {"index": index, "id": call.id, "type": "function", "function": function_of(call)}
        for index, call in enumerate(turn.calls)
    ]
    said: Json = {"content": None, "tool_calls": calls} if calls else {"content": turn.text}
    finish = "tool_calls" if calls else "stop"
    taken, given = prompt_bytes // BYTES_PER_TOKEN, len(json.dumps(said)) // BYTES_PER_TOKEN
    return {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": asked.model,
        "choices": [{"index": 0, "message": {"role": "assistant"} | said, "finish_reason": finish}],
        "usage": {"prompt_tokens": taken, "completion_tokens": given, "total_tokens": taken + given},
    }


def streamed(completion: Json) -> list[str]:
    head, choice = completion | {"object": "chat.completion.chunk"}, completion["choices"][0]
    chunks = [
        head | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}], "usage": None},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    return [f"data: {data}" for data in (*map(json.dumps, chunks), "[DONE]")]
