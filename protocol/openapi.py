"""The OpenAPI document of a set of operations."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from protocol import x402
from protocol.mailbox import ACK_STATUSES, RunProfile
from protocol.operations import Access, Nothing, Operation, Route
from protocol.operations.tasks import RUN_TASK
from protocol.records import Json
from protocol.refusals import REFUSALS
from protocol.transcripts.document import Transcript

_SCHEMES: dict[str, Json] = {
    "session": {"type": "apiKey", "in": "header", "name": "X-Town-Session"},
    "admin": {"type": "apiKey", "in": "header", "name": "X-Town-Admin"},
    "bearer": {"type": "http", "scheme": "bearer"},
}
_SECURITY = {Access.PUBLIC: None, Access.SESSION: "session", Access.ADMIN: "admin"}
_ANY_CALL = ("invalid_request", "invalid_json_value", "too_large", "unavailable")
_PAYING = ("bad_payment", "payment_required", "payment_reused", "facilitator_failed", "settlement_pending")
_REFUSAL = {
    "type": "object",
    "required": ["detail"],
    "properties": {"detail": {"type": ["string", "object", "array"]}},
}


def openapi(operations: Iterable[Operation[Any, Any]], version: str, *, paid: bool = False) -> Json:
    routed = [(operation, operation.route) for operation in operations if operation.route]
    shapes = [shape for operation, _ in routed for shape in (operation.request, operation.response)]
    (*schemas, profile, transcript), components = msgspec.json.schema_components(
        [*shapes, RunProfile, Transcript],
        schema_hook=lambda _: {},
        ref_template="#/components/schemas/{name}",
    )
    _narrow(components, profile, transcript)
    paths: dict[str, Json] = {}
    for (operation, route), request, response in zip(routed, schemas[::2], schemas[1::2], strict=True):
        scheme = _SECURITY.get(operation.access, "bearer")
        denied = ["unauthorized"] if scheme else []
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": operation.name,
            "summary": operation.summary,
            "description": f"Credential: {operation.access.value}.",
            "security": [{scheme: []}] if scheme else [],
            **_inputs(operation, route, request, components[request["$ref"].rpartition("/")[2]]),
            "responses": _successes(route, response) | _refusals(*operation.errors, *denied),
        }
        if paid and operation is RUN_TASK:
            paths[x402.PATH] = {"post": _paid(paths[route.path]["post"])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Town", "version": version},
        "paths": paths,
        "components": {"schemas": components | {"Refusal": _REFUSAL}, "securitySchemes": _SCHEMES},
    }


def _narrow(components: Json, profile: Json, transcript: Json) -> None:
    """State the rules that handlers apply after decoding, where they can give a refusal of their own."""
    components["Transcript"]["description"] = "An agent's or a pool's facts, as spec/transcripts.md defines."
    fields = components["Transcript"]["properties"]
    fields["stipulations"]["additionalProperties"]["required"] = ["data", "conf"]
    fields["atp_version"]["pattern"] = r"^0\.[0-9]+\.[0-9]+$"
    for name, component in components.items():
        fields = component.get("properties", {})
        if fields.get("transcript", {}).get("type") == "object":
            fields["transcript"] = transcript
        if name == "CreateRun":
            fields["profile"] = profile
        elif name == "Ack":
            fields["status"]["enum"] = list(ACK_STATUSES)
        elif name == "Join":
            component["anyOf"] = [
                {"required": ["token"], "properties": {"token": {"type": "string"}}},
                {"required": ["grant", "grant_signature", "session_proof"]},
            ]


def _paid(keyed: Json) -> Json:
    def header(about: str) -> Json:
        return {"description": f"{about}, as base64 of JSON.", "schema": {"type": "string"}}

    responses = {"200": keyed["responses"]["200"]} | _refusals(*RUN_TASK.errors, *_PAYING)
    for status, name, about in (
        ("200", x402.RECEIPT_HEADER, "The receipt"),
        ("402", x402.DEMAND_HEADER, "The price and terms"),
    ):
        responses[status] = responses[status] | {"headers": {name: header(about)}}
    return keyed | {
        "operationId": "buy_task",
        "summary": "Run a task for an x402 version 2 payment, with no key. An unpaid call is told the price.",
        "description": "Credential: a payment.",
        "security": [],
        "parameters": [{"name": x402.PAYMENT_HEADER, "in": "header", **header("The payment")}],
        "responses": responses,
    }


def _inputs(operation: Operation[Any, Any], route: Route, reference: Json, request: Json) -> Json:
    in_path = re.findall(r"{(\w+)}", route.path)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path
    ]
    if operation.request is Nothing:
        return {"parameters": parameters}
    if route.takes_body:
        return {"parameters": parameters, "requestBody": {"required": True, **_content(reference)}}
    for name, schema in request["properties"].items():
        if name not in in_path:
            parameters.append(
                {"name": name, "in": "query", "required": name in request["required"], "schema": schema}
            )
    return {"parameters": parameters}


def _successes(route: Route, response: Json) -> Json:
    choices = response.get("anyOf", [response])
    results = [choice for choice in choices if choice != {"type": "null"}]
    answers = {str(route.status): {"description": "Done.", **_content(results[0])}} if results else {}
    return answers | ({"204": {"description": "There is no result."}} if results != choices else {})


def _refusals(*codes: str) -> Json:
    meanings: dict[int, list[str]] = {}
    for code in dict.fromkeys([*codes, *_ANY_CALL]):
        meanings.setdefault(REFUSALS[code].status, []).append(f"`{code}`: {REFUSALS[code].meaning}")
    body = _content({"$ref": "#/components/schemas/Refusal"})
    return {
        str(status): {"description": " ".join(lines), **body} for status, lines in sorted(meanings.items())
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
