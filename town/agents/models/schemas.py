"""Tool schemas, from the msgspec types that define the tools."""

from typing import Any

import msgspec

from protocol.records import Json


def object_schema(shape: Any) -> Json:
    """A struct's JSON Schema with the object at its root, as models and MCP hosts require."""
    (root,), definitions = msgspec.json.schema_components([shape], ref_template="#/$defs/{name}")
    reference = root["$ref"]
    name = reference.rpartition("/")[2]
    schema = dict(definitions[name])
    del schema["title"]
    if msgspec.json.encode(reference) not in msgspec.json.encode(definitions):
        del definitions[name]
    return schema | ({"$defs": definitions} if definitions else {})
