"""OpenAI's chat completions, which Ollama, llama.cpp, vLLM and most gateways speak too."""

import json
from typing import Annotated, Any
from uuid import uuid4

from msgspec import Meta, Struct
from msgspec.structs import replace

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, Tool, ToolCall, ToolResult, Turn, User
from town.agents.models.dialect import Count, Dialect
from town.agents.models.meter import Tokens
from town.base.json_values import JsonError, parse_json
from town.base.shapes import fit

Content = str | list[Json | str] | None


class Function(Struct):
    name: str
    arguments: Any = None

    def call(self, call_id: str) -> ToolCall:
        """The format says JSON text. Some servers send the object itself, or nothing for no arguments."""
        written = self.arguments
        try:
            value = parse_json(written) if written and isinstance(written, str) else written or {}
        except JsonError:
            value = None
        return ToolCall(call_id, self.name, value if isinstance(value, dict) else None)


class _Call(Struct):
    function: Function
    id: str | None = None
    extra_content: Json | None = None

    @property
    def call(self) -> ToolCall:
        return replace(self.function.call(self.id or uuid4().hex[:9]), signature=self.extra_content)


class Message(Struct):
    content: Content = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None

    def assistant(self, cut_short: bool = False) -> Assistant:
        calls = tuple(it.call for it in self.tool_calls or ())
        return Assistant(text_in(self.content) or self.refusal or "", calls, cut_short)


class _Choice(Struct):
    message: Message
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
        messages = [{"role": "system", "content": chat.system}, *map(message_of, chat.turns)]
        body: Json = {"model": model, "messages": messages, self._limit_field: chat.output_tokens_max}
        if chat.tools:
            body["tools"] = [{"type": "function", "function": declaration_of(it)} for it in chat.tools]
        return body

    def answer(self, body: Json) -> tuple[Assistant, Tokens | None]:
        completion = fit(body, _Completion)
        choice, usage = completion.choices[0], completion.usage
        tokens = None if usage is None else Tokens(usage.prompt_tokens, usage.completion_tokens)
        return choice.message.assistant(cut_short=choice.finish_reason == "length"), tokens


def text_in(content: Content) -> str:
    """Images, files and sound are left out."""
    if not isinstance(content, list):
        return content or ""
    texts = (part if isinstance(part, str) else part.get("text") or part.get("refusal") for part in content)
    return "".join(text for text in texts if isinstance(text, str))


def declaration_of(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def function_of(call: ToolCall, broken: str = "{}") -> Json:
    """`broken` stands for arguments that were not a JSON object."""
    return {"name": call.name, "arguments": broken if call.arguments is None else json.dumps(call.arguments)}


def message_of(turn: Turn, broken: str = "{}") -> Json:
    match turn:
        case User():
            return {"role": "user", "content": turn.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": turn.call_id, "content": turn.text}
        case Assistant():
            calls = [
                {"id": it.id, "type": "function", "function": function_of(it, broken)}
                | ({"extra_content": it.signature} if it.signature else {})
                for it in turn.calls
            ]
            return {"role": "assistant", "content": turn.text} | ({"tool_calls": calls} if calls else {})
