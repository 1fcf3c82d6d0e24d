"""Plausible values for a JSON Schema. Text holds the nonce, so that a call can be traced to its request."""

import re
from typing import Any

from protocol.records import Json

_DEPTH_MAX = 8
_FORMATS = {
    "date-time": "2030-01-15T12:00:00Z",
    "date": "2030-01-15",
    "time": "12:00:00",
    "duration": "PT1H",
    "ipv4": "192.0.2.1",
    "email": "{nonce}@example.test",
    "uri": "https://example.test/{nonce}",
    "uuid": "00000000-0000-4000-8000-00{nonce}",
}
_FORMATS_BY_NAME = {r"e_?mail$|^to$": "email", r"ur[li]$": "uri", r"date$": "date", r"_at$": "date-time"}
_AMOUNT = re.compile(r"amount|cents|price|total|balance|cost", re.I)
_ID = re.compile(r"(^|_)(id|number)$|Id$")


class Sampler:
    def __init__(self, root: Json, nonce: str, text: str = "", *, whole: bool = False) -> None:
        """`text` is for fields with no format. With `whole`, optional fields are filled too."""
        self._root, self._nonce, self._text, self._whole = root, nonce, text or nonce, whole

    def sample(self, schema: Any, name: str = "", depth: int = 0) -> Any:
        schema = self._flattened(schema)
        if "const" in schema:
            return schema["const"]
        if listed := _listed(schema.get("enum")):
            return next((choice for choice in listed if choice is not None), None)
        kind = next(
            (it for it in _listed(schema.get("type")) or [schema.get("type")] if it != "null"), "null"
        )
        if kind == "object" or (kind is None and "properties" in schema):
            return self._object(schema, depth)
        if kind == "array":
            items = _listed(schema.get("prefixItems")) or [schema.get("items")] * int(
                min(_number(schema, "minItems") or 1, 20)
            )
            return [self.sample(item, name, depth + 1) for item in items] if depth < _DEPTH_MAX else []
        if kind in ("integer", "number") or (kind is None and _AMOUNT.search(name)):
            return self._number(schema, name)
        return (
            {"boolean": True, "null": None}[kind]
            if kind in ("boolean", "null")
            else self._string(schema, name)
        )

    def _flattened(self, schema: Any, depth: int = 0) -> Json:
        if not isinstance(schema, dict) or depth > _DEPTH_MAX:
            return {}
        parts = [self._referred(schema["$ref"])] if "$ref" in schema else _listed(schema.get("allOf"))
        choices = _listed(schema.get("anyOf") or schema.get("oneOf"))
        parts += [it for it in choices if isinstance(it, dict) and it.get("type") != "null"][:1]
        merged = dict(schema)
        for part in (self._flattened(it, depth + 1) for it in parts):
            shared = {"properties": _mapping(part.get("properties")) | _mapping(merged.get("properties"))}
            required = [*_listed(part.get("required")), *_listed(merged.get("required"))]
            merged = part | merged | (shared | {"required": required} if shared["properties"] else {})
        return merged

    def _referred(self, reference: object) -> Any:
        found: Any = self._root
        for step in str(reference).split("/")[1:]:
            found = _mapping(found).get(step)
        return found

    def _object(self, schema: Json, depth: int) -> Json:
        fields, required = _mapping(schema.get("properties")), _listed(schema.get("required"))
        if self._whole and depth < 3:
            required = list(fields)
        elif not required and not depth:
            required = [name for name, field in fields.items() if "default" not in _mapping(field)]
        names = [name for name in fields if name in required and depth < _DEPTH_MAX]
        return {name: self.sample(fields[name], name, depth + 1) for name in names}

    def _number(self, schema: Json, name: str) -> int | float:
        value: int | float = (
            100_000 + int(self._nonce[:5], 16) if _ID.search(name) else 40 if _AMOUNT.search(name) else 2
        )
        for bound, limit, step in (
            ("maximum", min, 0),
            ("exclusiveMaximum", min, -1),
            ("minimum", max, 0),
            ("exclusiveMinimum", max, 1),
        ):
            if (given := _number(schema, bound)) is not None:
                value = limit(value, given + (step if schema.get("type") == "integer" else step / 2))
        if unit := _number(schema, "multipleOf"):
            value = -(-value // unit) * unit
        return int(value) if value == int(value) else value

    def _string(self, schema: Json, name: str) -> Any:
        named = (kind for pattern, kind in _FORMATS_BY_NAME.items() if re.search(pattern, name, re.I))
        if form := _FORMATS.get(str(schema.get("format") or next(named, ""))):
            return form.format(nonce=self._nonce)
        hints = [*_listed(schema.get("examples")), schema.get("example"), schema.get("default")]
        if (hint := next(filter(None, hints), None)) and ("pattern" in schema or self._whole):
            return hint
        longest, shortest = (int(_number(schema, key) or 0) for key in ("maxLength", "minLength"))
        return self._text.ljust(min(shortest, 10_000), "x")[: longest or None]


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list) else []


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _number(schema: Json, key: str) -> int | float | None:
    return value if type(value := schema.get(key)) in (int, float) else None
