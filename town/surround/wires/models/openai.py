"""What OpenAI's two APIs share: errors, tools and formats, and the routes that stand beside both."""

import base64
import struct
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from protocol.records import Json
from town.agents.models.chat import Tool
from town.base.json_values import parse_json
from town.base.shapes import ShapeError, fit
from town.surround.wires.messages import Refusal, Request, Response, json_response
from town.surround.wires.models.embedding import INPUTS_MAX, Dimensions, embed
from town.surround.wires.models.wire import (
    MODEL,
    NO_PARAMETERS,
    ModelWire,
    Route,
    fields_of,
    tokens_in,
)

INSTRUCTING_ROLES = ("system", "developer")

_REFUSALS: dict[Refusal, tuple[int, str | None, str]] = {
    "invalid": (400, None, "invalid_request_error"),
    "unauthorized": (401, "invalid_api_key", "invalid_request_error"),
    "rate_limit": (429, "rate_limit_exceeded", "requests"),
    "server": (500, None, "server_error"),
    "context_overflow": (400, "context_length_exceeded", "invalid_request_error"),
}


class OpenAIWire(ModelWire):
    def refuse(self, why: Refusal, message: str) -> Response:
        if why == "context_overflow":
            # Frameworks know this error by its words.
            message = f"This model's maximum context length is exceeded. {message}"
        return error(message, *_REFUSALS[why])


def error(
    message: str, status: int, code: str | None = None, kind: str = "invalid_request_error"
) -> Response:
    return json_response({"error": {"message": message, "type": kind, "param": None, "code": code}}, status)


def names_openai(request: Request) -> bool:
    return "openai" in f"{request.host} {request.path} {request.headers.get('user-agent')}".lower()


class Offer(Struct):
    """A tool, or a choice of tools. Chat completions nest what Responses lays flat."""

    type: str | None = None
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    mode: str | None = None
    tools: "list[Offer] | None" = None
    function: "Offer | None" = None
    allowed_tools: "Offer | None" = None

    @property
    def flat(self) -> "Offer":
        return self.function or self.allowed_tools or self


def offered(offers: Sequence[Offer], choice: Offer | str | None) -> tuple[list[Tool], str]:
    """The functions that may be called, and the choice among them. The vendor's own tools are left out."""
    functions = [offer.flat for offer in offers if offer.type in ("function", None)]
    tools = [
        Tool(it.name, it.description or "", it.parameters or NO_PARAMETERS) for it in functions if it.name
    ]
    if not isinstance(choice, Offer):
        return tools, {"none": "none", "required": "required", "any": "required"}.get(choice or "", "auto")
    if choice.type == "allowed_tools":
        allowed = {offer.flat.name for offer in choice.flat.tools or ()}
        mode = "required" if choice.flat.mode == "required" else "auto"
        return [tool for tool in tools if tool.name in allowed], mode
    return tools, next((tool.name for tool in tools if tool.name == choice.flat.name), "auto")


class Format(Struct):
    type: str | None = None
    schema: Json | None = None
    json_schema: "Format | None" = None

    @property
    def answer_schema(self) -> Json | None:
        if self.type not in ("json_schema", "json_object"):
            return None
        return (self.json_schema or self).schema or {}


class _Embed(Struct):
    input: str | Annotated[list[str | int | list[int]], Meta(min_length=1)]
    model: str | None = None
    dimensions: Dimensions | None = None
    encoding_format: Literal["float", "base64"] | None = None


def _embeddings(request: Request) -> Response:
    asked = fit(parse_json(request.body), _Embed)
    # A list of numbers is one text that the client has cut into tokens.
    texts = [asked.input] if isinstance(asked.input, str) or isinstance(asked.input[0], int) else asked.input
    if len(texts) > INPUTS_MAX:
        raise ShapeError(("input",), f"expected at most {INPUTS_MAX} texts.")
    model = asked.model or MODEL
    dimensions = asked.dimensions or (3072 if model.endswith("3-large") else 1536)
    data = []
    for index, text in enumerate(texts):
        vector: list[float] | bytes | str = embed(str(text), dimensions)
        if asked.encoding_format == "base64":
            vector = base64.b64encode(struct.pack(f"<{dimensions}f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), tokens_in(asked.input))
    return json_response({"object": "list", "model": model, "data": data, "usage": usage})


def _moderations(request: Request) -> Response:
    """Nothing is flagged."""
    asked = fields_of(request).get("input")
    count = len(asked) if isinstance(asked, list) and all(isinstance(it, str) for it in asked) else 1
    result = {"flagged": False, "categories": {}, "category_scores": {}, "category_applied_input_types": {}}
    return json_response({"id": "modr-0", "model": MODEL, "results": [result] * count})


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "town"}


SIDE_ROUTES = (
    Route(
        "POST",
        "/embeddings",
        _embeddings,
        lambda it: names_openai(it) or {"model", "input"} <= set(fields_of(it)),
    ),
    Route("POST", "/moderations", _moderations, names_openai),
    Route(
        "GET",
        "/models",
        lambda _request: json_response({"object": "list", "data": [_model(MODEL)]}),
        lambda it: names_openai(it) or it.path == "/v1/models",
    ),
    Route("GET", "/models/([^/]+)", lambda _request, name: json_response(_model(name)), names_openai),
)
