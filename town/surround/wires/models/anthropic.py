"""Anthropic's Messages API, also as Vertex and Bedrock route it."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated

from msgspec import Meta, Struct

from protocol.records import Json
from town.agents.models.anthropic import Block, assistant_in, blocks_of
from town.agents.models.chat import Assistant, Chat, Tool, ToolResult, Turn, User
from town.agents.models.openai import Content, text_in
from town.base.json_values import parse_json
from town.base.shapes import fit
from town.surround.wires.messages import Refusal, Request, Response, json_response
from town.surround.wires.models.wire import (
    CUT_ARGUMENTS,
    MODEL,
    ModelWire,
    Prompt,
    Route,
    fields_of,
    halves,
    new_id,
    tokens_in,
    tokens_said,
    typed_stream,
)

_REFUSALS: dict[Refusal, tuple[int, str]] = {
    "invalid": (400, "invalid_request_error"),
    "unauthorized": (401, "authentication_error"),
    "rate_limit": (429, "rate_limit_error"),
    "server": (500, "api_error"),
    "context_overflow": (400, "invalid_request_error"),
}


class _Block(Block):
    tool_use_id: str = ""
    content: Content | Json = None
    """The results of the vendor's own tools hold a mapping."""
    is_error: bool | None = None


class _Message(Struct):
    role: str
    content: str | list[_Block]

    @property
    def blocks(self) -> list[_Block]:
        return [_Block("text", self.content)] if isinstance(self.content, str) else self.content


class _Tool(Struct):
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None
    """The vendor's own tools have none."""


class _Choice(Struct):
    type: str
    name: str | None = None


class _Format(Struct):
    schema: Json = {}


class _Output(Struct):
    format: _Format | None = None


class _Asked(Struct):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    model: str = MODEL
    system: Content = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    output_config: _Output | None = None
    output_format: _Format | None = None
    stream: bool | None = None


class MessagesWire(ModelWire):
    def _routes(self) -> Sequence[Route]:
        return (
            Route("POST", "/messages/count_tokens|/count-tokens:rawPredict", _count, _is_prompt),
            Route("POST", "/messages", _prompt, _is_prompt),
            Route(
                "POST",
                ":rawPredict|:streamRawPredict|/invoke",
                _prompt,
                lambda it: "anthropic_version" in fields_of(it),
            ),
            Route("GET", "/models", _list_models, _names_anthropic),
            Route(
                "GET", "/models/([^/]+)", lambda _request, name: json_response(_model(name)), _names_anthropic
            ),
        )

    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        # A call's input can be less than JSON only in a stream that ran out of tokens. Whole, it is empty.
        is_cut = turn.cut_short or (prompt.stream and any(call.arguments is None for call in turn.calls))
        message = {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": prompt.asked.model,
            "content": blocks_of(turn),
            "stop_reason": "max_tokens" if is_cut else "tool_use" if turn.calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": prompt.tokens,
                "output_tokens": tokens_said(turn),
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": 0,
            },
        }
        if not prompt.stream:
            return json_response(message)
        return typed_stream(_events(message, turn), ("content_block_delta",))

    def refuse(self, why: Refusal, message: str) -> Response:
        status, kind = _REFUSALS[why]
        if why == "context_overflow":
            # It has no code of its own, so frameworks know it by its words.
            message = f"prompt is too long: {message}"
        body = {"type": "error", "error": {"type": kind, "message": message}, "request_id": new_id("req_")}
        return json_response(body, status)


def _names_anthropic(request: Request) -> bool:
    return "anthropic-version" in request.headers


def _is_prompt(request: Request) -> bool:
    return _names_anthropic(request) or {"model", "messages"} <= set(fields_of(request))


def _prompt(request: Request) -> Prompt:
    asked = fit(parse_json(request.body), _Asked)
    tools = [
        Tool(it.name, it.description or "", it.input_schema)
        for it in asked.tools or ()
        if it.input_schema is not None
    ]
    choice = asked.tool_choice or _Choice("auto")
    output = (asked.output_config and asked.output_config.format) or asked.output_format
    instructions = (block.text for it in asked.messages if it.role == "system" for block in it.blocks)
    system = "\n\n".join(filter(None, (text_in(asked.system), *instructions)))
    return Prompt(
        Chat(system, list(_turns([it for it in asked.messages if it.role != "system"])), tools),
        output.schema if output else None,
        {"any": "required", "none": "none", "tool": choice.name}.get(choice.type) or "auto",
        bool(asked.stream),
        tokens_in(request.body),
        asked,
    )


def _turns(messages: Sequence[_Message]) -> Iterator[Turn]:
    """The vendor joins neighbouring messages that have one role."""
    for role, neighbours in groupby(messages, lambda message: message.role):
        if role == "assistant":
            yield assistant_in([block for message in neighbours for block in message.blocks])
            continue
        for message in neighbours:
            for are_results, blocks in groupby(message.blocks, lambda block: block.type == "tool_result"):
                if not are_results:
                    yield User("".join(block.text for block in blocks))
                    continue
                for block in blocks:
                    content: Content = [block.content] if isinstance(block.content, dict) else block.content
                    yield ToolResult(block.tool_use_id, text_in(content), bool(block.is_error))


def _events(message: Json, turn: Assistant) -> Iterator[Json]:
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | begun}
    inputs = (CUT_ARGUMENTS if call.arguments is None else json.dumps(call.arguments) for call in turn.calls)
    for index, block in enumerate(message["content"]):
        empty: Json = {}
        deltas = []
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": it} for it in halves(block["text"])]
        elif block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": it} for it in halves(next(inputs))]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _count(request: Request) -> Response:
    return json_response({"input_tokens": _prompt(request).tokens})


def _model(name: str) -> Json:
    life = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {"id": name, "type": "model", "display_name": name} | life


def _list_models(_request: Request) -> Response:
    return json_response({"data": [_model(MODEL)], "has_more": False, "first_id": MODEL, "last_id": MODEL})
