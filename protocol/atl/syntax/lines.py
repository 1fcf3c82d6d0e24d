"""Source text as numbered, indented lines with their comments set aside."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from protocol.atl.errors import AtlError

_QUOTES = ('"""', "'''", '"', "'")
# An unclosed string runs to the end of the line, which keeps scanning linear.
_STRING = "|".join(rf"{quote}(?:\\.|(?!{quote}).)*+(?:{quote}|$)" for quote in _QUOTES)
_STRING_OR_MARK = re.compile(rf"{_STRING}|//|[#;\r]")
_PARAMETER_TOKEN = re.compile(rf"{_STRING}|\blambda\b|[][(){{}},:]")
_NUMBER_PREFIX = re.compile(r"( *)#([0-9]{1,18})(?:[ \t]|$)")

_STRAY_MARKS = {
    "#": ("'#' only opens a line number, as in '#10 Q a = 1'", "Comments start with //."),
    ";": ("a line holds one statement", "Put each statement on its own line."),
    "\r": ("a carriage return stands inside the line", "End lines with LF or CRLF."),
}


class Line(NamedTuple):
    number: int
    indent: int
    code: str
    comment: str


def read_lines(source: str) -> Iterator[Line]:
    """The lines that hold code. Raises `AtlError`."""
    for position, text in enumerate(source.removeprefix("\ufeff").split("\n"), start=1):
        number, text = _take_number(text.rstrip(), position)
        code, comment = _take_comment(text, number)
        if not code.strip():
            continue
        indent = len(code) - len(code.lstrip(" "))
        if code[indent].isspace():
            found = "a tab" if code[indent] == "\t" else f"the character U+{ord(code[indent]):04X}"
            raise AtlError("syntax", f"the line is indented with {found}", "Use two spaces a level.", number)
        yield Line(number, indent, code.strip(), comment)


def split_parameters(text: str) -> list[str]:
    """Split at the commas that lie outside strings, brackets and a lambda's own parameters."""
    pieces, start, brackets, lambdas = [], 0, 0, 0
    for match in _PARAMETER_TOKEN.finditer(text):
        token = match[0]
        brackets += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if brackets == 0:
            lambdas += (token == "lambda") - (token == ":")
            if token == "," and lambdas == 0:
                pieces.append(text[start : match.start()].strip())
                start = match.end()
    last = text[start:].strip()
    return [*pieces, last] if last else pieces


def _take_number(text: str, position: int) -> tuple[int, str]:
    prefix = _NUMBER_PREFIX.match(text)
    if prefix is None:
        return position, text
    rest = text[prefix.end() :]
    return int(prefix[2]), prefix[1] + rest.lstrip() if prefix[1] else rest


def _take_comment(text: str, number: int) -> tuple[str, str]:
    for match in _STRING_OR_MARK.finditer(text):
        if match[0] == "//":
            return text[: match.start()], text[match.end() :]
        if match[0] in _STRAY_MARKS:
            raise AtlError("syntax", *_STRAY_MARKS[match[0]], number)
    return text, ""
