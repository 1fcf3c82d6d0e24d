"""YAML text to JSON values and back, with none of YAML 1.1's surprises.

Only `true`, `false`, `null` and plain decimal numbers are special, so `no` and `12:30` stay text.
What could be read two ways, such as `010` or a repeated key, is refused.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from town.base.text import excerpt

DEPTH_MAX = 64
EXPANDED_BYTES_MAX = 32 << 20

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?(?:(?P<whole>[0-9]+)|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_COLLECTION_TAGS = ("!", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq")
_DIGITS_MAX = 300
_HINTS = {
    rb"(?m)^ *\t": "Indent with spaces, not tabs.",
    rb"(?m)^```": "Remove the ``` lines.",
    rb"\xc2\xa0": "Replace its no-break spaces with plain ones.",
}
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_ESCAPE = re.compile(rb"\\\\|(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")


class YamlError(ValueError):
    def __init__(self, mark: Any, problem: str) -> None:
        super().__init__(problem)
        self.line: int | None = None if mark is None else mark.line + 1


def parse(data: bytes, *, odd_scalars_as_text: bool = False) -> Any:
    """The one document in `data`, or None if there is none. Raises `YamlError`.

    With `odd_scalars_as_text`, for files that the user cannot fix, `010` and `!!binary x` stay text.
    """
    try:
        events = yaml.parse(_with_yaml_escapes(data), Loader=yaml.CSafeLoader)
        return _Reader(events, _scalar_or_text if odd_scalars_as_text else _scalar).document()
    except yaml.MarkedYAMLError as error:
        hint = next((f" {fix}" for pattern, fix in _HINTS.items() if re.search(pattern, data)), "")
        problem = " ".join(filter(None, [error.problem, error.context]))
        raise YamlError(error.problem_mark, f"this is not valid YAML: {problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        problem = f"this is not UTF-8 text: {error.reason}, at byte {error.position}. Save it as UTF-8."
        raise YamlError(None, problem) from None


class _Dumper(yaml.SafeDumper):
    """Quotes whatever `parse` would take for a number or a word, such as 1e3 or nULL."""


_Dumper.add_implicit_resolver("!other", re.compile(r"(?i)[-+.\d]|(true|false|null)$"), None)


def dump(value: Any) -> str:
    """YAML that `parse` reads as this same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True)


def line_of(data: bytes, path: tuple[str | int, ...]) -> int:
    """The line of the key or item at `path`, or of its nearest parent that is written out."""
    documents = yaml.compose_all(_with_yaml_escapes(data), Loader=yaml.CSafeLoader)
    node: Any = next((node for node in documents if not isinstance(node, yaml.ScalarNode)), None)
    mark = node.start_mark if node else None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            mark = node.start_mark
        elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == step]):
            mark, node = pairs[0][0].start_mark, pairs[0][1]
        else:
            break
    return mark.line + 1 if mark else 1


def _with_yaml_escapes(data: bytes) -> bytes:
    """JSON is YAML, except that it spells an emoji as two escapes, where YAML has one."""

    def respell(found: re.Match[bytes]) -> bytes:
        return rb"\U%08x" % ord(json.loads(b'"%b"' % found[0])) if found["pair"] else found[0]

    return _ESCAPE.sub(respell, data) if _JSON_START.match(data) else data


class _Reader:
    def __init__(self, events: Iterator[Any], read_scalar: Callable[[Any], Any]) -> None:
        self._read_scalar = read_scalar
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = 0
        self._deepest = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 1)
                if value is not None and documents:
                    raise YamlError(event.start_mark, "a second YAML document starts here. Keep one a file.")
                documents += [] if value is None else [value]
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise YamlError(
                    event.start_mark, f"the alias *{event.anchor} has no finished anchor above it."
                )
            value, size, height = self._anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        size_before, deepest_before = self._size, self._deepest
        self._deepest = 0
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, len(event.value) + 1, depth - 1)
            value = self._read_scalar(event)
        else:
            _check_tag(event, _COLLECTION_TAGS)
            self._grow(event, 2, depth)
            value = self._items(depth) if isinstance(event, yaml.SequenceStartEvent) else self._pairs(depth)
        if event.anchor in self._anchors:
            raise YamlError(event.start_mark, f"the anchor &{event.anchor} is repeated. Rename one.")
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > DEPTH_MAX:
            raise YamlError(event.start_mark, f"this is nested more than {DEPTH_MAX} levels deep.")
        if self._size > EXPANDED_BYTES_MAX:
            limit = EXPANDED_BYTES_MAX >> 20
            raise YamlError(event.start_mark, f"with its aliases expanded, the file is over {limit} MiB.")

    def _items(self, depth: int) -> list[Any]:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
        return items

    def _pairs(self, depth: int) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent) or key.anchor:
                raise YamlError(key.start_mark, "a key must be plain text.")
            if key.value in pairs:
                raise YamlError(key.start_mark, f"the key {excerpt(key.value)} is repeated. Keep one.")
            self._size += len(key.value)
            value = self._value(next(self._events), depth + 1)
            if key.value != "<<" or key.style:
                pairs[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise YamlError(key.start_mark, "<< merges mappings only.")
                merged.update({name: item for name, item in source.items() if name not in merged})
        return merged | pairs if merged else pairs


def _check_tag(event: Any, allowed: tuple[str, ...]) -> None:
    if event.tag is not None and event.tag not in allowed:
        raise YamlError(event.start_mark, f"the tag {excerpt(event.tag)} is not supported. Remove it.")


def _scalar_or_text(event: Any) -> Any:
    try:
        return _scalar(event)
    except YamlError:
        return event.value


def _scalar(event: Any) -> Any:
    text: str = event.value
    _check_tag(event, _TEXT_TAGS)
    if event.style or event.tag:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number = _NUMBER.fullmatch(text)
    if number is None and not _NOT_FINITE.fullmatch(text):
        return text
    if number is None or len(text) > _DIGITS_MAX or math.isinf(float(text)):
        raise YamlError(event.start_mark, f"{excerpt(text)} is not a number that JSON can hold.")
    if number["whole"] is None:
        return float(text)
    if len(number["whole"]) > 1 and number["whole"][0] == "0":
        raise YamlError(event.start_mark, f'{text} could be octal or decimal. Write {int(text)} or "{text}".')
    return int(text)
