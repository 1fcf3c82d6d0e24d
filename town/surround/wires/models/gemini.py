"""Gemini's API, also as Vertex routes it."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Annotated, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from protocol.records import Json
from town.agents.models.chat import Assistant, Chat, Tool, ToolCall, ToolResult, Turn, User
from town.base.json_values import parse_json
from town.base.shapes import fit
from town.surround.wires.messages import Refusal, Request, Response, event_stream, json_response
from town.surround.wires.models.embedding import INPUTS_MAX, Dimensions, embed
from town.surround.wires.models.gemini_json import canonical, json_schema
from town.surround.wires.models.wire import (
    MODEL,
    NO_PARAMETERS,
    ModelWire,
    Prompt,
    Route,
    data_event,
    halves,
    new_id,
    tokens_in,
    tokens_said,
)

T = TypeVar("T")

_REFUSALS: dict[Refusal, tuple[int, str]] = {
    "invalid": (400, "INVALID_ARGUMENT"),
    "unauthorized": (401, "UNAUTHENTICATED"),
    "rate_limit": (429, "RESOURCE_EXHAUSTED"),
    "server": (500, "INTERNAL"),
    "context_overflow": (400, "INVALID_ARGUMENT"),
}
_DIMENSIONS = 3072

TOO_LONG = "The input token count exceeds the maximum number of tokens allowed."
"""This error has no code of its own, so frameworks know it by its words."""


class _Fields(Struct, rename="camel"):
    pass


class _Function(_Fields):
    """A call, or its result."""

    name: str
    id: str = ""
    args: Json | None = None
    response: Json | None = None


class _Part(_Fields):
    text: str = ""
    thought: bool = False
    function_call: _Function | None = None
    function_response: _Function | None = None


class _Content(_Fields):
    role: str = "user"
    parts: list[_Part] = []

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if not part.thought)


class _Declaration(_Fields):
    name: str
    description: str = ""
    parameters: Json = {}
    parameters_json_schema: Json | None = None


class _Tool(_Fields):
    function_declarations: list[_Declaration] = []


class _Calling(_Fields):
    mode: str = "AUTO"
    allowed_function_names: list[str] = []


class _ToolConfig(_Fields):
    function_calling_config: _Calling = field(default_factory=_Calling)


class _Generation(_Fields):
    candidate_count: Annotated[int, Meta(ge=0, le=8)] = 1
    response_mime_type: str = ""
    response_schema: Json | None = None
    response_json_schema: Json | None = None

    @property
    def answer_schema(self) -> Json | None:
        if self.response_schema:
            return json_schema(self.response_schema)
        return self.response_json_schema or ({} if self.response_mime_type == "application/json" else None)


class _Asked(_Fields):
    contents: Annotated[list[_Content], Meta(min_length=1)]
    system_instruction: _Content = field(default_factory=_Content)
    tools: list[_Tool] = []
    tool_config: _ToolConfig = field(default_factory=_ToolConfig)
    generation_config: _Generation = field(default_factory=_Generation)


class _Embed(_Fields):
    content: _Content
    output_dimensionality: Dimensions = _DIMENSIONS

    @property
    def embedding(self) -> Json:
        return {"values": embed(self.content.text, self.output_dimensionality)}


class _Batch(_Fields):
    requests: Annotated[list[_Embed], Meta(max_length=INPUTS_MAX)]


class _Instance(_Fields):
    content: str


class _Parameters(_Fields):
    output_dimensionality: Dimensions = _DIMENSIONS


class _Predict(_Fields):
    instances: Annotated[list[_Instance], Meta(max_length=INPUTS_MAX)]
    parameters: _Parameters = field(default_factory=_Parameters)


class _Pending(NamedTuple):
    model: str
    candidates: int
    as_events: bool


class GeminiWire(ModelWire):
    def _routes(self) -> Sequence[Route]:
        return (
            Route("POST", "/([^/:]+)(?::|%3A)(generateContent|streamGenerateContent)", _prompt),
            Route("POST", ":countTokens", _count),
            Route(
                "POST", ":embedContent", lambda it: json_response({"embedding": _read(it, _Embed).embedding})
            ),
            Route("POST", ":batchEmbedContents", _embed_batch),
            Route(
                "POST", "/publishers/google/models/[^/]+:predict", _predict, lambda it: "embedding" in it.path
            ),
            Route(
                "GET", "/models", lambda _request: json_response({"models": [_model(MODEL)]}), names_gemini
            ),
            Route("GET", "/models/([^/]+)", lambda _request, name: json_response(_model(name)), names_gemini),
        )

    def reply(self, prompt: Prompt, turn: Assistant) -> Response:
        pending: _Pending = prompt.asked
        texts = halves(turn.text) if prompt.stream else [turn.text]
        parts: list[Json] = [{"text": text} for text in texts if text]
        # The vendor parses calls itself. It sends each whole, and none if one is broken.
        if any(call.arguments is None for call in turn.calls):
            finish = "MALFORMED_FUNCTION_CALL"
        else:
            finish = "MAX_TOKENS" if turn.cut_short else "STOP"
            parts += [
                {"functionCall": {"id": it.id, "name": it.name, "args": it.arguments}} for it in turn.calls
            ]
        said = tokens_said(turn) * pending.candidates
        usage = {
            "promptTokenCount": prompt.tokens,
            "candidatesTokenCount": said,
            "totalTokenCount": prompt.tokens + said,
        }
        head = {"modelVersion": pending.model, "responseId": new_id("")}

        def chunk(parts: list[Json], *, is_last: bool = False) -> Json:
            candidate: Json = {"content": {"role": "model", "parts": parts}} if parts else {}
            candidate |= {"finishReason": finish} if is_last else {}
            candidates = [candidate | {"index": index} for index in range(pending.candidates)]
            return {"candidates": candidates} | ({"usageMetadata": usage} if is_last else {}) | head

        nothing: list[Json] = [] if finish == "MALFORMED_FUNCTION_CALL" else [{"text": ""}]
        if not prompt.stream:
            return json_response(chunk(parts or nothing, is_last=True))
        texts_first = [[part] for part in parts if "text" in part]
        calls = [part for part in parts if "text" not in part]
        chunks = [*map(chunk, filter(None, (*texts_first, calls))), chunk(nothing, is_last=True)]
        midway = min(1, len(chunks) - 1)
        if pending.as_events:
            return event_stream([data_event(it) for it in chunks], midway)
        pieces = [(b",\r\n" if index else b"[") + msgspec.json.encode(it) for index, it in enumerate(chunks)]
        return Response(200, {"content-type": "application/json"}, [*pieces, b"]"], True, midway)

    def refuse(self, why: Refusal, message: str) -> Response:
        code, status = _REFUSALS[why]
        if why == "context_overflow":
            message = f"{TOO_LONG} {message}"
        return json_response({"error": {"code": code, "message": message, "status": status}}, code)


def names_gemini(request: Request) -> bool:
    is_googles = "x-goog-api-key" in request.headers or request.host.startswith("generativelanguage.")
    return is_googles and "/openai/" not in request.path


def choice_among(tools: Sequence[Tool], mode: str, allowed: Sequence[str]) -> tuple[list[Tool], str]:
    """The tools that may be called, and the choice among them."""
    names = set(allowed)
    required = allowed[0] if len(names) == 1 else "required"
    choice = {"any": required, "none": "none"}.get(mode.lower(), "auto")
    return [tool for tool in tools if not names or tool.name in names], choice


def _read(request: Request, shape: type[T]) -> T:
    return fit(canonical(parse_json(request.body)), shape)


def _prompt(request: Request, model: str, method: str) -> Prompt:
    asked = _read(request, _Asked)
    calling, generation = asked.tool_config.function_calling_config, asked.generation_config
    tools = [
        Tool(
            it.name, it.description, it.parameters_json_schema or json_schema(it.parameters or NO_PARAMETERS)
        )
        for tool in asked.tools
        for it in tool.function_declarations
    ]
    tools, choice = choice_among(tools, calling.mode, calling.allowed_function_names)
    return Prompt(
        Chat(asked.system_instruction.text, list(_turns(asked.contents)), tools),
        generation.answer_schema,
        choice,
        method == "streamGenerateContent",
        tokens_in(request.body),
        _Pending(model, generation.candidate_count or 1, "alt=sse" in request.query),
    )


def _turns(contents: Sequence[_Content]) -> Iterator[Turn]:
    """Ids are optional, and frameworks drop them from either side. Then calls and results pair by name."""
    waiting: list[ToolCall] = []
    made_up = (f"call_{number}" for number in count(1))
    # SDKs keep each chunk of a stream as a content of its own.
    for is_models, neighbours in groupby(contents, lambda content: content.role == "model"):
        if is_models:
            whole = _Content(parts=[part for content in neighbours for part in content.parts])
            called = (part.function_call for part in whole.parts if part.function_call)
            waiting = [ToolCall(it.id or next(made_up), it.name, it.args or {}) for it in called]
            yield Assistant(whole.text, tuple(waiting))
            continue
        for content in neighbours:
            results = [part.function_response for part in content.parts if part.function_response]
            for result in results:
                call = next((it for it in waiting if it.id == result.id), None) if result.id else None
                if call := call or next((it for it in waiting if it.name == result.name), None):
                    waiting.remove(call)
                said = result.response or {}
                call_id = call.id if call else result.id or result.name
                yield ToolResult(call_id, json.dumps(said, ensure_ascii=False), bool(said.get("error")))
            if content.text or not results:
                yield User(content.text)


def _count(request: Request) -> Response:
    _read(request, _Fields)
    return json_response({"totalTokens": tokens_in(request.body)})


def _embed_batch(request: Request) -> Response:
    return json_response({"embeddings": [it.embedding for it in _read(request, _Batch).requests]})


def _predict(request: Request) -> Response:
    """Vertex's way to embed."""
    asked = _read(request, _Predict)
    vectors = (embed(it.content, asked.parameters.output_dimensionality) for it in asked.instances)
    return json_response({"predictions": [{"embeddings": {"values": vector}} for vector in vectors]})


def _model(name: str) -> Json:
    methods = ["generateContent", "countTokens", "embedContent"]
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}
