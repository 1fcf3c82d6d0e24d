"""Holding an expectation to what its author meant, when a profile is read.

This is no part of an evaluator: the bundle records the expectation as it comes out of here.
"""

import re
import string
from typing import Any, TypeVar

from msgspec.structs import replace

from protocol.records import Json
from town.base.documents import Document
from town.base.shapes import ShapeError, ValuePath
from town.base.text import excerpt, nearest
from town.evidence.expectations import Expectation

E = TypeVar("E", bound=Expectation)

# JSON Schema applies each of these to one type, and lets a value of any other type pass.
_KEYWORDS_OF = {
    "object": {"required", "properties", "additionalProperties", "patternProperties", "minProperties"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems"},
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_ANNOTATIONS = {"title", "description", "default", "examples", "example", "definitions", "$defs", "$schema"}
_ANNOTATIONS |= {"minContains", "maxContains"}
_ANY_TEXT = ("", string.printable.partition("\t")[0] + "é")


def as_meant(expectation: E, document: Document, at: ValuePath) -> E:
    """With the types that its schema implies. Raises `InputError` if any answer would meet it."""
    try:
        schema = expectation.schema and _typed(expectation.schema, ("schema",))
    except ShapeError as error:
        raise document.error(at + error.path, str(error)) from None
    if not (expectation.fields or _refuses_some_text(expectation.pattern) or _refuses_some_value(schema)):
        fix = "Say what a right one holds, with fields, a pattern or a schema."
        raise document.error(at, f"any answer meets this, so it tests nothing. {fix}")
    return replace(expectation, schema=schema)


def _refuses_some_text(pattern: str) -> bool:
    looks_around = re.search(r"\(\?<?!", pattern) is not None
    return looks_around or not all(re.search(pattern, text) for text in _ANY_TEXT)


def _refuses_some_value(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is False
    return any(
        any(map(_refuses_some_value, value)) if key == "allOf" else key != "format"
        for key, value in schema.items()
        if key in _keywords()
    )


def _typed(schema: Any, at: ValuePath, *, has_type: bool = False) -> Any:
    """`has_type` is for a schema that shares its value with one that gives the type."""
    if not isinstance(schema, dict):
        return schema
    for key in schema.keys() - _keywords() - _ANNOTATIONS:
        if meant := nearest(key, _keywords(), cutoff=0.8):
            raise ShapeError(
                (*at, key), f"a schema has no keyword {excerpt(key)}. Did you mean {excerpt(meant)}?"
            )
    typed: Json = dict(schema)
    implied = [name for name, keywords in _KEYWORDS_OF.items() if keywords & schema.keys()]
    if implied and not has_type:
        typed.setdefault("type", implied[0] if len(implied) == 1 else implied)
    for key, inner in schema.items():
        if key in ("properties", "$defs", "definitions"):
            typed[key] = {name: _typed(part, (*at, key, name)) for name, part in inner.items()}
        elif key in ("allOf", "anyOf", "oneOf"):
            has_type |= "type" in typed
            typed[key] = [_typed(part, (*at, key, n), has_type=has_type) for n, part in enumerate(inner)]
        elif key == "items":
            typed[key] = _typed(inner, (*at, key))
    return typed


def _keywords() -> set[str]:
    import jsonschema

    return set(jsonschema.Draft202012Validator.VALIDATORS)
