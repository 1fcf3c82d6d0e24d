"""Fitting JSON values to msgspec types, and saying exactly where and why one does not fit."""

import re
import types
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from town.base.text import excerpt, unknown

T = TypeVar("T")
ValuePath = tuple[str | int, ...]

_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "null": "nothing",
}


class ShapeError(ValueError):
    """The value at `path` is wrong. A `__post_init__` may raise it, with a path from its own struct."""

    def __init__(self, path: ValuePath, problem: str) -> None:
        super().__init__(problem)
        self.path = path


def fit(value: object, shape: type[T]) -> T:
    """Convert strictly. Raises `ShapeError` for the innermost part that is wrong."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise _blame(value, shape, (), error) from None


def format_path(path: ValuePath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def _blame(value: Any, shape: Any, path: ValuePath, error: msgspec.ValidationError) -> ShapeError:
    members = list(_members(shape))
    structs = [member for member in members if isinstance(member, msgspec.StructMeta)]
    if isinstance(value, dict) and structs:
        try:
            members = [_struct_for(value, structs)]
        except ShapeError as wrong:
            return ShapeError(path + wrong.path, str(wrong))
    for member in members:
        for step, part, part_shape in _parts(value, member):
            try:
                msgspec.convert(part, part_shape)
            except msgspec.ValidationError as inner:
                return _blame(part, part_shape, (*path, step), inner)
    if isinstance(cause := error.__cause__, ValueError):
        return ShapeError(path + getattr(cause, "path", ()), str(cause))
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    if isinstance(value, str) and (words := [choice for choice in choices if isinstance(choice, str)]):
        return ShapeError(path, unknown("value", value, words))
    if choices and str(error).startswith("Invalid enum value"):
        return ShapeError(path, f"expected {' or '.join(map(excerpt, choices))}, got {excerpt(value)}.")
    return ShapeError(path, _reword(str(error), value))


def _members(shape: Any) -> Iterator[Any]:
    if get_origin(shape) is Annotated:
        yield from _members(get_args(shape)[0])
    elif get_origin(shape) in (Union, types.UnionType):
        for member in get_args(shape):
            yield from _members(member)
    else:
        yield shape


def _struct_for(value: dict[str, Any], structs: list[Any]) -> Any:
    """The struct that the mapping is meant to be, once its tag and its keys are known to be right."""
    struct, tag_field = structs[0], structs[0].__struct_config__.tag_field
    if tag_field is not None and (len(structs) > 1 or tag_field in value):
        by_tag = {str(member.__struct_config__.tag): member for member in structs}
        if tag_field not in value:
            raise ShapeError((), f'"{tag_field}" is missing. Use one of: {", ".join(sorted(by_tag))}.')
        if (tag := str(value[tag_field])) not in by_tag:
            raise ShapeError((tag_field,), unknown(tag_field, tag, by_tag))
        struct = by_tag[tag]
    if struct.__struct_config__.forbid_unknown_fields:
        for key in value:
            if key not in struct.__struct_encode_fields__ and key != tag_field:
                raise ShapeError((key,), unknown("key", key, struct.__struct_encode_fields__))
    return struct


def _parts(value: Any, shape: Any) -> Iterator[tuple[str | int, Any, Any]]:
    if isinstance(value, dict) and isinstance(shape, msgspec.StructMeta):
        for field in msgspec.structs.fields(shape):  # type: ignore[arg-type]
            if field.encode_name in value:
                yield field.encode_name, value[field.encode_name], field.type
    elif isinstance(value, dict) and get_origin(shape) is dict:
        yield from ((key, part, get_args(shape)[1]) for key, part in value.items())
    elif isinstance(value, list) and _is_list_of_one_type(shape):
        yield from ((index, part, get_args(shape)[0]) for index, part in enumerate(value))


def _is_list_of_one_type(shape: Any) -> bool:
    return get_origin(shape) in (list, set, frozenset) or get_args(shape)[1:] == (...,)


def _reword(message: str, value: object) -> str:
    if missing := re.match("Object missing required field `(.+?)`", message):
        return f'"{missing[1]}" is missing. Add it.'
    if expected := re.match("Expected `(.+?)`(.*?)(, got `| - at `|$)", message):
        kinds = " or ".join(
            _TYPE_WORDS.get(kind, kind) for kind in expected[1].split(" | ") if kind != "null"
        )
        quote = " Put it in quotes." if kinds == "text" and isinstance(value, int | float) else ""
        return f"expected {kinds}{expected[2]}, got {excerpt(value)}.{quote}"
    return f"{message}."
