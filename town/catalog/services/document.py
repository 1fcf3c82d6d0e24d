"""Reading an OpenAPI document, and telling it from anything else."""

import json
import re
from pathlib import Path
from typing import Any

from protocol.records import Json
from protocol.strict_json import RepeatedKey, unique_keys
from town.base import yaml_values
from town.base.errors import InputError
from town.base.json_values import JsonError, parse_json
from town.base.text import excerpt

DOCUMENT_BYTES_MAX = 32 << 20

_WANTED = "Town reads Swagger 2.0 and OpenAPI 3.0 to 3.2, as JSON or YAML."


def is_json(path: Path, data: bytes) -> bool:
    starts_like_json = re.match(rb"(\xef\xbb\xbf)?\s*[{[]", data)
    return bool(starts_like_json) and path.suffix.lower() not in (".yaml", ".yml")


def parse_openapi(path: Path, data: bytes) -> tuple[Json, str]:
    """The document and its dialect, such as `OpenAPI 3.1`. Raises `InputError`."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save the OpenAPI document as UTF-8.") from None
    if text.lstrip().startswith("<"):
        raise InputError(f"{path}: this is HTML or XML, not an OpenAPI document. {_WANTED}")
    root = _json(path, text) if is_json(path, data) else _yaml(path, data)
    if not isinstance(root, dict) or not root.keys() & {"openapi", "swagger"}:
        found = "is empty" if root is None else 'has no "openapi" or "swagger" key at its top'
        raise InputError(f"{path}: this is not an OpenAPI document: it {found}. {_WANTED}")
    key = "openapi" if "openapi" in root else "swagger"
    version = re.match(
        r"3(\.[0-2])?(?=\.\d|-|$)" if key == "openapi" else r"2(\.0)*$", str(root[key]).strip()
    )
    if not version:
        raise InputError(f"{path}: {key} is {excerpt(root[key])}, which is not a known version. {_WANTED}")
    return root, f"OpenAPI 3{version[1] or '.0'}" if key == "openapi" else "Swagger 2.0"


def mapping(value: Any) -> Json:
    """Real documents stray from the specification. A part of the wrong type counts as absent."""
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _yaml(path: Path, data: bytes) -> Any:
    try:
        return yaml_values.parse(data, odd_scalars_as_text=True)
    except yaml_values.YamlError as error:
        raise _unreadable(path, error.line, str(error)) from None


def _json(path: Path, text: str) -> Any:
    try:
        # `parse_json` names no line, and lets a repeated path hide the operations of the first.
        json.loads(text, object_pairs_hook=unique_keys, parse_int=str)
        return parse_json(text)
    except RepeatedKey as repeat:
        raise _unreadable(path, None, f"the key {excerpt(repeat.key)} is repeated. Keep one.") from None
    except json.JSONDecodeError as error:
        raise _unreadable(path, error.lineno, f"this is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise _unreadable(path, None, "it is nested too deeply.") from None
    except JsonError as error:
        raise _unreadable(path, None, f"it {error}.") from None


def _unreadable(path: Path, line: int | None, problem: str) -> InputError:
    return InputError(f"{path}{f', line {line}' if line else ''}: not a readable OpenAPI document: {problem}")
