"""OpenAI's Responses API."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, ToolResult, Turn, User
from town.agents.models.dialect import Count, Dialect
from town.agents.models.meter import Tokens
from town.agents.models.openai import Content, Function, declaration_of, function_of, text_in
from town.base.shapes import fit


class Item(Struct):
    type: str | None = None
    role: str | None = None
    content: Content = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    output: Any = None
    encrypted_content: str | None = None


class _Usage(Struct):
    input_tokens: Count
    output_tokens: Count


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[Item]
    status: Literal["completed", "incomplete"] | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None


class Responses(Dialect):
    path = "responses"

    def request(self, model: str, chat: Chat) -> Json:
        body: Json = {
            "model": model,
            "instructions": chat.system,
            "input": [item for turn in chat.turns for item in items_of(turn)],
            "max_output_tokens": chat.output_tokens_max,
            "store": False,
        }
        if chat.tools:
            # Left to itself, this API makes a schema strict, which forbids an object with free keys.
            body["tools"] = [{"type": "function", **declaration_of(it), "strict": False} for it in chat.tools]
        return body

    def answer(self, body: Json) -> tuple[Assistant, Tokens | None]:
        response = fit(body, _Response)
        items, details, usage = response.output, response.incomplete_details, response.usage
        turn = replace(assistant_in(items), cut_short=details == _Incomplete("max_output_tokens"))
        # Nothing is stored, so reasoning can go back only if it came encrypted, and with what it led to.
        reasoning = [item.encrypted_content for item in items if item.type == "reasoning"]
        if reasoning and all(reasoning) and items[-1].type != "reasoning":
            turn = replace(turn, verbatim=tuple(body["output"]))
        return turn, None if usage is None else Tokens(usage.input_tokens, usage.output_tokens)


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
        case Assistant(verbatim=[_, *_]):
            return list(turn.verbatim)
        case Assistant():
            text = {"type": "output_text", "text": turn.text, "annotations": []}
            message = {"type": "message", "role": "assistant", "content": [text]}
            calls = [
                {"type": "function_call", "call_id": it.id, **function_of(it, broken)} for it in turn.calls
            ]
            return [message, *calls] if turn.text or not calls else calls
