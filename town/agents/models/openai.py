"""OpenAI's chat completions, which Ollama, llama.cpp, vLLM and most gateways speak too."""

import json
from typing import Annotated, Any
from uuid import uuid4

from msgspec import Meta, Struct

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, ToolCall, ToolResult, Turn, User
from town.agents.models.dialect import Count, Dialect
from town.agents.models.meter import Tokens
from town.base.json_values import JsonError, parse_json
from town.base.shapes import fit


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: Count
    completion_tokens: Count


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


class ChatCompletions(Dialect):
    path = "chat/completions"

    def __init__(self, limit_field: str) -> None:
        self._limit_field = limit_field

    def request(self, model: str, chat: Chat) -> Json:
        messages = [{"role": "system", "content": chat.system}, *map(_message, chat.turns)]
        body: Json = {"model": model, "messages": messages, self._limit_field: chat.output_tokens_max}
        if chat.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.schema,
                    },
                }
                for tool in chat.tools
            ]
        return body

    def answer(self, body: Json) -> tuple[Assistant, Tokens | None]:
        completion = fit(body, _Completion)
        choice, usage = completion.choices[0], completion.usage
        calls = tuple(
            ToolCall(call.id or uuid4().hex[:9], call.function.name, _arguments(call.function.arguments))
            for call in choice.message.tool_calls or ()
        )
        text = choice.message.content or choice.message.refusal or ""
        tokens = None if usage is None else Tokens(usage.prompt_tokens, usage.completion_tokens)
        return Assistant(text, calls, cut_short=choice.finish_reason == "length"), tokens


def _message(turn: Turn) -> Json:
    match turn:
        case User():
            return {"role": "user", "content": turn.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}
        case Assistant():
            calls = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments or {})},
                }
                for call in turn.calls
            ]
            return {"role": "assistant", "content": turn.text} | ({"tool_calls": calls} if calls else {})


def _arguments(written: Any) -> Json | None:
    """The format says JSON text. Some servers send the object itself, or nothing for no arguments."""
    try:
        value = parse_json(written) if written and isinstance(written, str) else written or {}
    except JsonError:
        return None
    return value if isinstance(value, dict) else None
