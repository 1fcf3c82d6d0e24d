"""The server's side of OpenAI's Responses API."""

import json
import secrets
import time
from collections.abc import Iterator

from msgspec import Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, ToolResult, Turn, User
from town.surround.served.completions import BYTES_PER_TOKEN, Content, Message, function_of, text_in


class _Item(Struct):
    type: str | None = None
    role: str = "assistant"
    content: Content = None
    output: Content = None

    @property
    def turn(self) -> Turn:
        if self.type == "function_call_output":
            return ToolResult("", text_in(self.output))
        return Message(self.role, self.content).turn


class Request(Struct):
    input: str | list[_Item]
    model: str = "scripted"
    stream: bool | None = None
    previous_response_id: str | None = None

    @property
    def turns(self) -> list[Turn]:
        return [User(self.input)] if isinstance(self.input, str) else [item.turn for item in self.input]


def whole(asked: Request, turn: Assistant, prompt_bytes: int) -> Json:
    items = [{"type": "function_call", "call_id": call.id, **function_of(call)} for call in turn.calls]
    text = {"type": "output_text", "text": turn.text, "annotations": []}
    items = items or [{"type": "message", "role": "assistant", "content": [text]}]
    taken, given = prompt_bytes // BYTES_PER_TOKEN, len(json.dumps(items)) // BYTES_PER_TOKEN
    return {
        "id": f"resp_{secrets.token_hex(8)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": asked.model,
        "status": "completed",
        "output": [item | {"id": f"item_{secrets.token_hex(8)}", "status": "completed"} for item in items],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": taken,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": given,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": taken + given,
        },
    }


def streamed(response: Json) -> list[str]:
    events = [
        {"type": f"response.{kind}", "sequence_number": number} | detail
        for number, (kind, detail) in enumerate(_events(response))
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events]


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        if "arguments" in item:
            yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
            yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
        for part in item.get("content", ()):
            at |= {"content_index": 0}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}
