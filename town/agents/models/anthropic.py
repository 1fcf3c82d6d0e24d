"""Anthropic's Messages API."""

from collections.abc import Sequence
from itertools import groupby
from types import MappingProxyType

from msgspec import Struct
from msgspec.structs import replace

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, ToolCall, ToolResult, Turn, User
from town.agents.models.dialect import Count, Dialect
from town.agents.models.meter import Tokens
from town.base.shapes import fit

_OUT_OF_TOKENS = ("max_tokens", "model_context_window_exceeded")
_REASONING = ("thinking", "redacted_thinking")


class Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: object = None


class _Usage(Struct):
    input_tokens: Count
    output_tokens: Count
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None


class _Message(Struct):
    content: list[Block]
    usage: _Usage
    stop_reason: str | None = None


class Messages(Dialect):
    path = "messages"
    headers = MappingProxyType({"anthropic-version": "2026-10-21"})

    def request(self, model: str, chat: Chat) -> Json:
        # The results of one turn's calls must share a message, and no message may be empty.
        blocks = [(_role(turn), block) for turn in chat.turns for block in blocks_of(turn)]
        messages = [
            {"role": role, "content": [block for _, block in group]}
            for role, group in groupby(blocks, key=lambda pair: pair[0])
        ]
        body = {
            "model": model,
            "system": chat.system,
            "messages": messages,
            "max_tokens": chat.output_tokens_max,
        }
        if chat.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in chat.tools
            ]
        return body

    def answer(self, body: Json) -> tuple[Assistant, Tokens | None]:
        message = fit(body, _Message)
        turn = replace(assistant_in(message.content), cut_short=message.stop_reason in _OUT_OF_TOKENS)
        if any(block.type in _REASONING for block in message.content):
            sendable = (it for it in body["content"] if it["type"] != "text" or it.get("text", "").strip())
            turn = replace(turn, verbatim=tuple(sendable))
        usage = message.usage
        # `input_tokens` leaves out whatever went into or came from the prompt cache.
        cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        return turn, Tokens(usage.input_tokens + cached, usage.output_tokens)


def assistant_in(blocks: Sequence[Block]) -> Assistant:
    calls = tuple(
        ToolCall(block.id, block.name, block.input if isinstance(block.input, dict) else None)
        for block in blocks
        if block.type == "tool_use"
    )
    return Assistant("".join(block.text for block in blocks if block.type == "text"), calls)


def _role(turn: Turn) -> str:
    return "assistant" if isinstance(turn, Assistant) else "user"


def blocks_of(turn: Turn) -> list[Json]:
    if isinstance(turn, ToolResult):
        return [
            {
                "type": "tool_result",
                "tool_use_id": turn.call_id,
                "content": turn.text,
                "is_error": turn.is_error,
            }
        ]
    text = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
    if isinstance(turn, User):
        return text
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
        for call in turn.calls
    ]
    return list(turn.verbatim) or [*text, *calls]
