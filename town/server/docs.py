"""`/docs`: the OpenAPI document as one page, with a form to try each operation. It loads nothing else."""

import json
import secrets
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from quart import Blueprint, Response, render_template_string

from protocol.openapi import openapi
from protocol.records import Json
from town.service.dispatcher import Dispatcher
from town.version import __version__

_GROUPS = {
    "/v1/admin": "Keys and audit",
    "/v1": "Tasks, transcripts and pools",
    "/x402": "Paid tasks",
    "/runs": "Runs",
}
_ORDER = ("/v1", "/x402", "/v1/admin", "/runs")
_EMPTY_TRANSCRIPT: Json = {"exhibits": {}, "stipulations": {}, "lines": []}
_SAMPLES: Json = {
    "fn_name": "answer_it",
    "kind": "constant",
    "agent": "scout",
    "transcript": _EMPTY_TRANSCRIPT,
    "profile": {"name": "trial", "roles": {"buyer": "buyer", "seller": "seller"}},
    "name": "buyer",
    "token": "from the answer to POST /runs",
    "to": "buyer",
    "status": "processed",
}
_BLANKS: Json = {"object": {}, "array": [], "number": 1, "integer": 1, "boolean": False}


def docs_routes(dispatcher: Dispatcher, *, paid: bool) -> Blueprint:
    routes = Blueprint("docs", __name__)

    @cache
    def groups() -> dict[str, list[Json]]:
        found: dict[str, list[Json]] = {_GROUPS[prefix]: [] for prefix in _ORDER}
        for entry in _entries(openapi(dispatcher.operations.values(), __version__, paid=paid)):
            title = next(
                (name for prefix, name in _GROUPS.items() if entry["path"].startswith(prefix)), "More"
            )
            found.setdefault(title, []).append(entry)
        return found

    @routes.get("/docs")
    async def docs() -> Response:
        nonce = secrets.token_hex(16)
        template = files(__package__).joinpath("docs.html").read_text(encoding="utf-8")
        page = await render_template_string(template, groups=groups(), version=__version__, nonce=nonce)
        policy = (
            f"default-src 'none'; connect-src 'self'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'"
        )
        return Response(
            page, 200, {"Content-Security-Policy": f"{policy}; frame-ancestors 'none'"}, "text/html"
        )

    return routes


def _entries(document: Json) -> Iterator[Json]:
    schemas = document["components"]["schemas"]

    def fields_of(holder: Json) -> list[Json]:
        schema = holder.get("content", {}).get("application/json", {}).get("schema", {})
        schema = schemas.get(schema.get("$ref", "").rpartition("/")[2], {})
        required = schema.get("required", ())
        return [_field(name, it, name in required) for name, it in schema.get("properties", {}).items()]

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body, responses = fields_of(operation.get("requestBody", {})), operation["responses"]
            sample = {it["name"]: it["sample"] for it in body if it["required"] or it["name"] in _SAMPLES}
            yield operation | {
                "path": path,
                "method": method.upper(),
                "scheme": next((name for each in operation["security"] for name in each), ""),
                # The form would put a header in the address.
                "parameters": [it for it in operation["parameters"] if it["in"] != "header"],
                "body": body,
                "sample": json.dumps(sample, indent=2) if "requestBody" in operation else None,
                "answer": fields_of(responses[min(responses)]),
                "refusals": {
                    status: it["description"] for status, it in responses.items() if status >= "400"
                },
            }


def _field(name: str, schema: Json, required: bool) -> Json:
    choices = schema.get("anyOf", [schema])
    said = " ".join(it["description"] for it in choices if "description" in it) or schema.get(
        "description", ""
    )
    sample = _SAMPLES.get(name, _BLANKS.get(schema.get("type", ""), name))
    return {"name": name, "type": _type_name(schema), "required": required, "about": said, "sample": sample}


def _type_name(schema: Any) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    if isinstance(schema.get("items"), dict):
        return f"array of {_type_name(schema['items'])}"
    return str(schema.get("type") or schema.get("$ref", "any").rpartition("/")[2])
