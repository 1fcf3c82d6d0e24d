"""Gemini's Interactions API, which remembers interactions."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, ToolCall, ToolResult, Turn, User
from town.agents.models.openai import Content, text_in
from town.base.json_values import parse_json
from town.base.shapes import fit
from town.base.text import excerpt
from town.surround.wires.messages import Refusal, Request, Response, json_response
from town.surround.wires.models.gemini import TOO_LONG, choice_among, names_gemini
from town.surround.wires.models.gemini_json import json_schema
from town.surround.wires.models.openai import Offer, offered
from town.surround.wires.models.wire import (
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
    "invalid": (400, "invalid_request"),
    "unauthorized": (401, "authentication"),
    "rate_limit": (429, "rate_limit_exceeded"),
    "server": (500, "api_error"),
    "context_overflow": (400, "invalid_request"),
}
_SPEAKERS = {
    "model_output": "model",
    "function_call": "model",
    "function_result": "tool",
    "user_input": "user",
    **dict.fromkeys(("text", "image", "audio", "video", "document"), "user"),
}


class _Step(Struct):
    """Or a piece of what the user said."""

    type: str
    text: str | None = None
    content: Content = None
    id: str | None = None
    name: str | None = None
    arguments: Json | None = None
    call_id: str | None = None
    result: Content | Json = None
    is_error: bool | None = None


class _Format(Struct):
    mime_type: str | None = None
    schema: Json | None = None


class _Allowed(Struct):
    mode: str | None = None
    tools: list[str] | None = None


class _Choice(Struct):
    allowed_tools: _Allowed = field(default_factory=_Allowed)


class _Generation(Struct):
    tool_choice: _Choice | str | None = None


class _Asked(Struct):
    input: str | _Step | list[_Step]
    model: str = MODEL
    system_instruction: str | None = None
    previous_interaction_id: str | None = None
    tools: list[Offer] | None = None
    generation_config: _Generation | None = None
    response_format: _Format | list[_Format] | None = None
    store: bool | None = None
    stream: bool | None = None

    @property
    def steps(self) -> list[_Step]:
        if isinstance(self.input, str):
            return [_Step("text", self.input)]
        return self.input if isinstance(self.input, list) else [self.input]

    @property
    def answer_schema(self) -> Json | None:
        formats = self.response_format if isinstance(self.response_format, list) else [self.response_format]
        return next((it.schema or {} for it in formats if it and it.mime_type == "application/json"), None)

    @property
    def allowed(self) -> _Allowed:
        choice = self.generation_config.tool_choice if self.generation_config else None
        return choice.allowed_tools if isinstance(choice, _Choice) else _Allowed(choice)


class _Stored(NamedTuple):
    interaction: Json
    turns: Sequence[Turn]


class InteractionsWire(ModelWire):
    def __init__(self) -> None:
        self._stored: dict[str, _Stored] = {}

    def _routes(self) -> Sequence[Route]:
        return (
            Route("POST", "/interactions", self._prompt, _is_prompt),
            Route("GET", "/interactions/([^/]+)", self._one, self._is_ours),
            Route("DELETE", "/interactions/([^/]+)", self._one, self._is_ours),
            Route("POST", "/interactions/([^/]+)/cancel", self._one, self._is_ours),
        )

    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        said = tokens_said(turn)
        text = {"type": "model_output", "content": [{"type": "text", "text": turn.text}]}
        # The vendor parses calls itself, so the most that one can lack is its arguments.
        calls = [
            {"type": "function_call", "id": it.id, "name": it.name, "arguments": it.arguments or {}}
            for it in turn.calls
        ]
        interaction: Json = {
            "id": new_id("v1_"),
            "object": "interaction",
            "model": prompt.asked.model,
            "status": "incomplete" if turn.cut_short else "requires_action" if calls else "completed",
            "steps": [text, *calls] if turn.text or not calls else calls,
            "usage": {
                "total_input_tokens": prompt.tokens,
                "total_output_tokens": said,
                "total_tokens": prompt.tokens + said,
            },
        }
        if prompt.asked.store is not False:
            self._stored[interaction["id"]] = _Stored(interaction, [*prompt.chat.turns, turn])
        return _streamed(interaction) if prompt.stream else json_response(interaction)

    def refuse(self, why: Refusal, message: str) -> Response:
        return _error(f"{TOO_LONG} {message}" if why == "context_overflow" else message, *_REFUSALS[why])

    def _prompt(self, request: Request) -> Prompt | Response:
        asked = fit(parse_json(request.body), _Asked)
        earlier: Sequence[Turn] = ()
        if previous := asked.previous_interaction_id:
            if previous not in self._stored:
                return _not_found(previous)
            earlier = self._stored[previous].turns
        tools = [replace(it, schema=json_schema(it.schema)) for it in offered(asked.tools or (), None)[0]]
        tools, choice = choice_among(tools, asked.allowed.mode or "auto", asked.allowed.tools or ())
        chat = Chat(asked.system_instruction or "", [*earlier, *_turns(asked.steps)], tools)
        tokens = tokens_in(request.body) + (tokens_in(earlier) if earlier else 0)
        return Prompt(chat, asked.answer_schema, choice, bool(asked.stream), tokens, asked)

    def _is_ours(self, request: Request) -> bool:
        return names_gemini(request) or any(step in self._stored for step in request.path.split("/"))

    def _one(self, request: Request, name: str) -> Response:
        if name not in self._stored:
            return _not_found(name)
        if request.method == "DELETE":
            del self._stored[name]
            return json_response({})
        interaction = self._stored[name].interaction
        return (
            _streamed(interaction)
            if "stream=true" in request.query.split("&")
            else json_response(interaction)
        )


def _is_prompt(request: Request) -> bool:
    return names_gemini(request) or {"model", "input"} <= set(fields_of(request))


def _error(message: str, status: int, code: str) -> Response:
    return json_response({"error": {"code": code, "message": message}}, status)


def _not_found(name: str) -> Response:
    return _error(f"Interaction {excerpt(name)} was not found.", 404, "not_found")


def _turns(steps: Sequence[_Step]) -> Iterator[Turn]:
    spoken = (step for step in steps if step.type in _SPEAKERS)
    for speaker, neighbours in groupby(spoken, lambda step: _SPEAKERS[step.type]):
        group = list(neighbours)
        text = "".join(step.text or text_in(step.content) for step in group)
        if speaker == "user":
            yield User(text)
        elif speaker == "model":
            calls = (step for step in group if step.type == "function_call")
            yield Assistant(
                text, tuple(ToolCall(it.id or "", it.name or "", it.arguments or {}) for it in calls)
            )
        else:
            for step in group:
                result = (
                    json.dumps(step.result, ensure_ascii=False)
                    if isinstance(step.result, dict)
                    else step.result
                )
                yield ToolResult(step.call_id or "", text_in(result), bool(step.is_error))


def _streamed(interaction: Json) -> Response:
    response = typed_stream(_events(interaction), ("step.delta",), "event_type")
    return replace(response, chunks=[*response.chunks, b"event: done\ndata: [DONE]\n\n"])


def _events(interaction: Json) -> Iterator[Json]:
    head = {name: interaction[name] for name in ("id", "object", "model")}
    yield {"event_type": "interaction.created", "interaction": head | {"status": "in_progress"}}
    for index, step in enumerate(interaction["steps"]):
        if step["type"] == "function_call":
            begun = step | {"arguments": {}}
            deltas = [
                {"type": "arguments_delta", "arguments": it} for it in halves(json.dumps(step["arguments"]))
            ]
        else:
            begun = {"type": step["type"]}
            deltas = [{"type": "text", "text": it} for it in halves(text_in(step["content"]))]
        yield {"event_type": "step.start", "index": index, "step": begun}
        yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)
        yield {"event_type": "step.stop", "index": index}
    ending = {"status": interaction["status"], "usage": interaction["usage"]}
    yield {"event_type": "interaction.completed", "interaction": head | ending}
