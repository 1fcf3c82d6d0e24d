"""Google's APIs read JSON as protocol buffers do, and have a schema language of their own."""

import re
from typing import Any

from protocol.records import Json

# What these hold is the caller's, and keeps its spelling.
_OPAQUE = {"args", "response", "parametersJsonSchema", "responseJsonSchema", "default", "example"}
_NAMED = {"properties", "defs", "$defs"}
_REPEATED = {"contents", "parts", "tools", "functionDeclarations", "allowedFunctionNames"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"}


def canonical(value: Any) -> Any:
    """Fields may be in snake case or null, and a list of one may be given bare. Here none is."""
    if isinstance(value, list):
        return [canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for written, item in value.items():
        name = re.sub("_([a-z])", lambda match: match[1].upper(), written)
        if name in _NAMED and isinstance(item, dict):
            fields[name] = {key: canonical(schema) for key, schema in item.items()}
        elif name in _OPAQUE:
            fields[name] = item
        elif item is not None:
            fields[name] = canonical([item] if name in _REPEATED and not isinstance(item, list) else item)
    return fields


def json_schema(schema: Json) -> Json:
    """Plain JSON Schema, from Google's subset of OpenAPI's."""
    plain: Json = {}
    for name, value in schema.items():
        if name == "type" and isinstance(value, str):
            if value.upper() != "TYPE_UNSPECIFIED":
                plain[name] = [value.lower(), "null"] if schema.get("nullable") else value.lower()
        elif name in _NAMED and isinstance(value, dict):
            plain["$defs" if name == "defs" else name] = {key: _nested(it) for key, it in value.items()}
        elif name in ("items", "anyOf", "additionalProperties"):
            plain[name] = _nested(value)
        elif name == "ref" and isinstance(value, str):
            plain["$ref"] = value.replace("#/defs/", "#/$defs/")
        elif name in _COUNTS and isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value):
            plain[name] = int(value)
        elif name not in ("nullable", "propertyOrdering"):
            plain[name] = value
    return plain


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return [_nested(item) for item in value]
    return json_schema(value) if isinstance(value, dict) else value
