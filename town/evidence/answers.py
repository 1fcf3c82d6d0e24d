"""Reading an A2A agent's output as one value."""

from typing import Any

from msgspec import UNSET

from protocol.a2a.values import Part
from town.base.json_values import JsonError, map_scalars, parse_json


def text_of(parts: list[Part]) -> str:
    """Joined with nothing between, since a streamed answer is stored a few letters to a part."""
    return "".join(part.text for part in parts if part.text is not None)


def value_of(parts: list[Part]) -> Any:
    """The data part (a list of them, if several), else the text as JSON, else the text itself."""
    if data := [map_scalars(part.data, _whole) for part in parts if part.data is not UNSET]:
        return data[0] if len(data) == 1 else data
    text = text_of(parts)
    try:
        return parse_json(text)
    except JsonError:
        return text


def record_in(parts: list[Part]) -> Any:
    """As `value_of`, but remarks may stand beside the JSON, if they are in parts of their own."""
    if not isinstance(value := value_of(parts), str):
        return value
    records = [alone for part in parts if isinstance(alone := value_of([part]), dict)]
    # A brace elsewhere means a second answer, or that this is one piece of JSON that was cut short.
    return records[0] if records and sum("{" in (part.text or "") for part in parts) == 1 else value


def _whole(value: Any) -> Any:
    """Protobuf carries every number in a data part as a float, so 3990 arrives as 3990.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
