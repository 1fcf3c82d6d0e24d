"""The one reader of YAML files that users write. Its errors name the file, the line and the fix."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from town.base import yaml_values
from town.base.errors import InputError
from town.base.files import read_limited
from town.base.shapes import ShapeError, ValuePath, fit, format_path

T = TypeVar("T")


@dataclass(frozen=True)
class Document:
    path: Path
    data: bytes
    value: Any

    def convert(self, shape: type[T], at: ValuePath = ()) -> T:
        """The part of the document at `at`, as a `shape`. Raises `InputError`."""
        value = self.value
        for step in at:
            value = value[step]
        try:
            return fit(value, shape)
        except ShapeError as error:
            raise self.error(at + error.path, str(error)) from None

    def error(self, at: ValuePath, problem: str) -> InputError:
        """An error about the part at `at`, for checks that a type cannot express."""
        field = f"{format_path(at)}: " if at else ""
        return InputError(f"{self.path}, line {yaml_values.line_of(self.data, at)}: {field}{problem}")


def load_document(path: Path) -> Document:
    """Read a YAML or JSON file that holds a mapping. Raises `InputError`."""
    return parse_document(path, read_limited(path, yaml_values.EXPANDED_BYTES_MAX))


def parse_document(path: Path, data: bytes) -> Document:
    try:
        value = yaml_values.parse(data)
    except yaml_values.YamlError as error:
        raise InputError(f"{path}{f', line {error.line}' if error.line else ''}: {error}") from None
    if not isinstance(value, dict):
        found = "is empty" if value is None else "does not hold a mapping"
        raise InputError(f"{path}: the file {found}. Write lines of the form `key: value`.")
    return Document(path, data, value)
