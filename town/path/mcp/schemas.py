"""Applying the JSON Schemas that a server lists."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

from protocol.records import Json
from town.base.effort import Overrun, effort_limit
from town.base.text import excerpt
from town.evidence.expectations import schema_effort_s

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def schema_problem(schema: Json) -> str | None:
    import jsonschema

    try:
        # Patterns are JavaScript's, so one that Python cannot compile is not thereby wrong.
        _dialect(schema).check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except (ValueError, RecursionError):
        return "a $schema that is no URI, or nesting too deep to check"
    except jsonschema.SchemaError as error:
        return f"{excerpt(error.instance)} at {excerpt(error.json_path)}"
    return None


def value_problem(schema: Json, value: Any, *, seconds_max: float = math.inf) -> str | None:
    """Where a value breaks a valid schema, without quoting the value. No reference is fetched.

    A value that meets a pattern which Python cannot compile is given the benefit of the doubt.
    """
    import referencing.exceptions

    try:
        validator = _dialect(schema)(schema, registry=referencing.Registry())
        with effort_limit(min(schema_effort_s(value), seconds_max)):
            error = next(validator.iter_errors(value), None)
    except Overrun:
        return "a schema that takes too long to apply, as a runaway pattern does"
    except (referencing.exceptions.Unresolvable, RecursionError):
        return "a $ref that leads nowhere"
    except re.error:
        return None
    if error is None:
        return None
    if value is None:
        return "no structuredContent"
    return f"{excerpt(error.json_path)} break the rule {error.validator}: {excerpt(error.validator_value)}"


def _dialect(schema: Json) -> type[Validator]:
    import jsonschema.validators

    newest = jsonschema.Draft202012Validator
    if not isinstance(schema.get("$schema"), str):
        return newest
    return jsonschema.validators.validator_for(schema, default=newest)
