"""Telling what a contributed file is by reading it. Python is parsed, never imported."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from town.agents.skills import SKILL_FILE, InvalidSkill, parse_skill
from town.base.documents import parse_document
from town.base.errors import InputError
from town.lab.layers import STOCK_LAYERS

Kind = Literal["plugin", "scenario", "skill", "test", "other"]

# NANDA Town's earlier layout kept each plugin in a folder named for its layer.
_FOLDER_LAYERS = {
    **{layer: layer for layer in STOCK_LAYERS},
    "comms": "communication",
    "datafacts": "data_facts",
}
_TEST = re.compile(
    r"(^|/)(tests?/.*\.py|test_[^/]*\.py|[^/]*_test\.py|conftest\.py|[^/]*\.(test|spec)\.[jt]s)$"
)
_PLUGIN_ID = re.compile(r"[\w.@-]{1,80}", re.ASCII)
_DECORATORS = {"register", "role", "invariant", "validator"}


class Reading(Struct, frozen=True):
    kind: Kind
    layer: str | None = None
    plugin_id: str | None = None
    problem: str | None = None
    """Why the file does not parse. It quotes none of the file."""


def classify(path: str, data: bytes) -> Reading:
    name = PurePosixPath(path.lower())
    if name.suffix == ".py":
        return _python(name, data)
    if name.suffix in (".yaml", ".yml") and re.search(rb"^(\xef\xbb\xbf)?agents *:", data, re.MULTILINE):
        try:
            parse_document(Path(path), data)
        except InputError:
            return Reading("scenario", problem="not valid YAML")
        return Reading("scenario")
    if name.suffix == ".md":
        try:
            parse_skill(Path(path), data)
        except InvalidSkill:
            meant_as_one = name.name == SKILL_FILE.lower() or (
                name.parent.name == "skills" and name.stem != "readme"
            )
            return Reading("skill", problem="not a valid skill") if meant_as_one else Reading("other")
        return Reading("skill")
    return Reading("test" if _TEST.search(str(name)) else "other")


def _python(name: PurePosixPath, data: bytes) -> Reading:
    problem, calls = None, []
    try:
        # A warning would print its line of source.
        with warnings.catch_warnings(action="ignore"):
            calls = list(_registrations(ast.parse(data)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None)
        problem = f"not valid Python{f' at line {line}' if line else ''}"
    if _TEST.search(str(name)):
        return Reading("test", problem=problem)
    for function, words in calls:
        if function == "register" and len(words) == 2 and words[0] in STOCK_LAYERS:
            return Reading("plugin", words[0], words[1] if _PLUGIN_ID.fullmatch(words[1]) else None)
    if any(function != "register" for function, _ in calls):
        return Reading("plugin")
    layers = [_FOLDER_LAYERS[folder] for folder in name.parts[:-1] if folder in _FOLDER_LAYERS]
    if layers and name.stem != "__init__":
        return Reading("plugin", layers[-1], problem=problem)
    return Reading("other", problem=problem)


def _registrations(tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """The name and text arguments of each decorator that adds something to the Lab."""
    for node in ast.walk(tree):
        for call in getattr(node, "decorator_list", ()):
            if not isinstance(call, ast.Call):
                continue
            function = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            if function in _DECORATORS:
                yield function, [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
