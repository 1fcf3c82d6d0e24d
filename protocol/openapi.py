"""The OpenAPI document of a set of operations."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from protocol.operations import Access, Nothing, Operation, Route
from protocol.records import Json
from protocol.refusals import REFUSALS

_SCHEMES: dict[str, Json] = {
    "session": {"type": "apiKey", "in": "header", "name": "X-Town-Session"},
    "admin": {"type": "apiKey", "in": "header", "name": "X-Town-Admin"},
    "bearer": {"type": "http", "scheme": "bearer"},
}
_SECURITY = {Access.PUBLIC: None, Access.SESSION: "session", Access.ADMIN: "admin"}
_ANY_CALL = ("invalid_request", "invalid_json_value", "too_large", "unavailable")
_REFUSAL = {
    "type": "object",
    "required": ["detail"],
    "properties": {"detail": {"type": ["string", "object", "array"]}},
}


def openapi(operations: Iterable[Operation[Any, Any]], version: str) -> Json:
    routed = [(operation, operation.route) for operation in operations if operation.route]
    shapes = [shape for operation, _ in routed for shape in (operation.request, operation.response)]
    schemas, components = msgspec.json.schema_components(
        shapes, schema_hook=lambda _: {}, ref_template="#/components/schemas/{name}"
    )
    paths: dict[str, Json] = {}
    for (operation, route), request, response in zip(routed, schemas[::2], schemas[1::2], strict=True):
        scheme = _SECURITY.get(operation.access, "bearer")
        paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": operation.name,
            "summary": operation.summary,
            "security": [{scheme: []}] if scheme else [],
            **_inputs(operation, route, request, components[request["$ref"].rpartition("/")[2]]),
            "responses": _successes(route, response) | _refusals(operation, scheme is not None),
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Town", "version": version},
        "paths": paths,
        "components": {"schemas": components | {"Refusal": _REFUSAL}, "securitySchemes": _SCHEMES},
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


def _refusals(operation: Operation[Any, Any], guarded: bool) -> Json:
    meanings: dict[int, list[str]] = {}
    for code in dict.fromkeys([*operation.errors, *["unauthorized"] * guarded, *_ANY_CALL]):
        meanings.setdefault(REFUSALS[code].status, []).append(f"`{code}`: {REFUSALS[code].meaning}")
    body = _content({"$ref": "#/components/schemas/Refusal"})
    return {
        str(status): {"description": " ".join(lines), **body} for status, lines in sorted(meanings.items())
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
