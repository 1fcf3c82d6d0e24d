"""OpenAI's Responses API."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, ToolResult, Turn, User
from town.agents.models.openai import Content, Function, function_of, text_in


class Item(Struct):
    type: str | None = None
    role: str | None = None
    content: Content = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Any = None


def assistant_in(items: Sequence[Item]) -> Assistant:
    calls = tuple(
        Function(item.name or "", item.arguments).call(item.call_id or "")
        for item in items
        if item.type == "function_call"
    )
    return Assistant("".join(text_in(item.content) for item in items if item.role == "assistant"), calls)


def items_of(turn: Turn, broken: str = "{}") -> list[Json]:
    match turn:
        case User():
            return [{"role": "user", "content": turn.text}]
        case ToolResult():
            return [{"type": "function_call_output", "call_id": turn.call_id, "output": turn.text}]
        case Assistant():
            text = {"type": "output_text", "text": turn.text, "annotations": []}
            message = {"type": "message", "role": "assistant", "content": [text]}
            calls = [
                {"type": "function_call", "call_id": it.id, **function_of(it, broken)} for it in turn.calls
            ]
            return [message, *calls] if turn.text or not calls else calls
