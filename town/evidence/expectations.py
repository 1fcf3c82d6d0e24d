"""What an answer must satisfy. Track and Path profiles both say it this way.

```yaml
fields:
  total_cents: 3990                  # equal in value and type
  eta.days: {type: integer, min: 0, max: 5}
  reference: {pattern: "^R-[0-9]+$"}
schema: {type: object, required: [total_cents]}
```
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from protocol.canonical import canonical_bytes
from protocol.records import Json
from town.base.effort import Overrun, effort_limit
from town.base.errors import InputError
from town.base.shapes import ShapeError
from town.base.text import excerpt

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_ABSENT = object()
_MISMATCHES_MAX = 100
# Processor time for one answer. A schema is applied in Python, so a long answer earns it more.
_EFFORT_S, _SCHEMA_EFFORT_S_PER_BYTE = 0.5, 2e-5


class Runaway(InputError, ValueError):
    """An expectation that cannot be applied in reasonable time. The profile is at fault, not the agent."""


@dataclass(frozen=True)
class Mismatch:
    expected: str
    seen: str


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Conditions on one field. With none, the field only has to be there."""

    equals: Any | UnsetType = UNSET
    type: Literal["string", "integer", "number", "boolean", "array", "object", "null"] | None = None
    min: int | float | None = None
    max: int | float | None = None
    pattern: str = ""
    one_of: list[Any] | None = None

    def __post_init__(self) -> None:
        _check_pattern(self.pattern)
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ShapeError(("min",), f"it is above max, {self.max}, so nothing can meet both.")

    def unmet(self, value: Any) -> str | None:
        """The first condition that the value does not meet, in words."""
        is_number = type(value) in _TYPES["number"]
        if self.equals is not UNSET and not _same(value, self.equals):
            return excerpt(self.equals)
        if self.type is not None and type(value) not in _TYPES[self.type]:
            return f"of type {self.type}"
        if self.min is not None and not (is_number and value >= self.min):
            return f"at least {self.min}"
        if self.max is not None and not (is_number and value <= self.max):
            return f"at most {self.max}"
        if self.pattern and not (isinstance(value, str) and re.search(self.pattern, value)):
            return f"text matching {excerpt(self.pattern)}"
        if self.one_of is not None and not any(_same(value, choice) for choice in self.one_of):
            return f"one of {excerpt(self.one_of)}"
        return "present" if value is _ABSENT else None


class Expectation(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    fields: dict[str, Rule | str | int | float | bool | list[Any] | None] = {}
    """By key, or by a dotted path such as `items.0.sku`."""
    pattern: str = ""
    """A regular expression that the answer's text must contain."""
    schema: Json | None = None
    """A JSON Schema. Its references must be local: nothing is fetched."""

    def __post_init__(self) -> None:
        _check_pattern(self.pattern)
        if self.schema is not None:
            import jsonschema

            try:
                jsonschema.Draft202012Validator.check_schema(self.schema)
            except jsonschema.SchemaError as error:
                raise ShapeError(
                    ("schema", *error.path), f"this is not a JSON Schema: {error.message}."
                ) from None

    def mismatches(self, answer: Any, *, text: str | None = None) -> Iterator[Mismatch]:
        """The ways in which a JSON value falls short. `text` is the answer as it was sent, if it was text.

        Raises `Runaway`.
        """
        in_rules = (rule.pattern for rule in self.fields.values() if isinstance(rule, Rule))
        patterns = list(filter(None, [self.pattern, *in_rules]))
        found = islice(self._mismatches(answer, text), _MISMATCHES_MAX)
        if not patterns and self.schema is None:
            return found
        try:
            with effort_limit(_EFFORT_S if self.schema is None else schema_effort_s(answer)):
                return iter(list(found))
        except Overrun:
            suspects = [f"the pattern {excerpt(it)}" for it in patterns] + ["the schema"] * bool(self.schema)
            raise Runaway(
                f"{' or '.join(suspects)} in the profile takes too long on this answer. "
                "Simplify it: look for a repeat inside a repeat, as in (a+)+, or a leading .*"
            ) from None

    def _mismatches(self, answer: Any, text: str | None) -> Iterator[Mismatch]:
        for path, wanted in self.fields.items():
            value = _follow(answer, path)
            rule = wanted if isinstance(wanted, Rule) else Rule(equals=wanted)
            if unmet := rule.unmet(value):
                yield Mismatch(f"{path} to be {unmet}", f"no {path}" if value is _ABSENT else excerpt(value))
        if self.pattern:
            text = text or (answer if isinstance(answer, str) else canonical_bytes(answer).decode())
            if not re.search(self.pattern, text):
                yield Mismatch(f"text matching {excerpt(self.pattern)}", excerpt(text))
        if self.schema is not None:
            yield from _schema_mismatches(self.schema, answer)


def schema_effort_s(value: Any) -> float:
    return _EFFORT_S + _SCHEMA_EFFORT_S_PER_BYTE * len(msgspec.json.encode(value))


def _schema_mismatches(schema: Json, answer: Any) -> Iterator[Mismatch]:
    import jsonschema
    import referencing.exceptions

    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
    try:
        for error in validator.iter_errors(answer):
            rule = f"{error.validator} {excerpt(error.validator_value)}"
            yield Mismatch(f"{error.json_path} to meet the schema's {rule}", excerpt(error.instance))
    except referencing.exceptions.Unresolvable as error:
        yield Mismatch("a schema with local references only", excerpt(error.ref))
    except RecursionError:
        yield Mismatch("a schema that can be applied", "one that refers to itself without end")


def _check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ShapeError(("pattern",), f"this is not a regular expression: {error}.") from None


def _same(value: Any, wanted: Any) -> bool:
    return value is not _ABSENT and canonical_bytes(value) == canonical_bytes(wanted)


def _follow(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return _ABSENT
    return value
