"""The value of a setting, as it is typed on a command line."""

import re
from typing import Any

import msgspec

from town.base import yaml_values
from town.base.errors import InputError
from town.base.text import excerpt


def parse_setting(name: str, text: str) -> Any:
    """Raises `InputError`."""
    try:
        return yaml_values.parse(text.encode(errors="replace"))
    except yaml_values.YamlError as error:
        raise InputError(f"--set {name}={excerpt(text)}: {error}") from None


def spell_setting(value: Any) -> str:
    """Text that `parse_setting` reads as this value."""
    is_word = isinstance(value, str) and re.fullmatch(r"[a-zA-Z_][\w.-]*", value)
    return value if is_word and parse_setting("", value) == value else msgspec.json.encode(value).decode()
