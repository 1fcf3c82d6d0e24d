"""The forms that one line can take. Bodies of blocks are left empty for the parser to fill."""

from __future__ import annotations

import ast
import math
import re

from protocol.atl.errors import AtlError
from protocol.atl.limits import Limits
from protocol.atl.syntax import tree
from protocol.atl.syntax.lines import Line, split_parameters
from protocol.atl.syntax.whitelist import (
    bindable_name,
    check_distinct,
    check_length,
    check_target,
    parse_expression,
)

_BINDS = r"\s++(?P<name>[^\s=+]++)\s*+(?P<adds>\+)?=(?!=)(?P<value>.*)"
_CONF = r"(?:[0-9]{1,18}|x)"
_BINDING = re.compile(rf"(?P<letter>[XSQR]|A(?P<conf>{_CONF}|\[{_CONF}\])?){_BINDS}")
_OBJECTION = re.compile(r"O:(\w++)\s(.*)")
_DONE = re.compile(r"(R\s++)?D\b(.*)")
_CONDITION = re.compile(r"(if|elif|while)\b(.*):")
_FOR = re.compile(r"for\b(.*?)\bin\b(.*)")
_HEADER = re.compile(r"fn\s++([^\s(]++)\s*+\((.*)\)\s*+:")
_BINDINGS = {"X": tree.Exhibit, "S": tree.Stipulation, "Q": tree.Query, "R": tree.Ruling}

_BLOCK_HINT = "End the line with ':' and put the body on the lines below."
_HINTS = {
    "A": "Write 'A name = value' or 'A name += value'; A8 or Ax sets the confidence.",
    "O": "Write 'O:reason condition'.",
    "R": "Write 'R name = value' or 'R D value'.",
    "return": "Write 'D value'.",
    "import": "ATL has no imports; its library is always in scope.",
    "fn": "Functions cannot be nested; use a lambda.",
    "pass": "A block may simply be empty.",
    "else": "'else:' stands alone on its line, after an 'if' or 'elif' block.",
    "except": "Write 'except:' or 'except as name:' after a 'try' block.",
    **dict.fromkeys(("if", "elif", "while", "for", "try"), _BLOCK_HINT),
    **{letter: f"Write '{letter} name = value', with one plain name." for letter in "XSQ"},
}
_DEFAULT_HINT = (
    "A statement starts with X, S, A, Q, O:, R, D or a keyword. To assign, write 'Q name = value'."
)


def read_header(line: Line, limits: Limits) -> tree.Definition:
    header = _HEADER.fullmatch(line.code)
    if header is None or line.indent:
        hint = "Start with 'fn name(parameters):' in the first column, and indent its body by two spaces."
        raise AtlError("syntax", "expected a function", hint)
    pieces = [piece.partition("=") for piece in split_parameters(header[2])]
    names = [bindable_name(name.strip()) for name, _, _ in pieces]
    check_distinct(names, "parameter")
    defaults = [parse_expression(default, limits) if equals else None for _, equals, default in pieces]
    return tree.Definition(line.number, bindable_name(header[1]), dict(zip(names, defaults, strict=True)), [])


def read_statement(line: Line, limits: Limits) -> tree.Statement:
    """An `if` or `elif` comes back as a lone `Branch`."""
    code, number = line.code, line.number
    if match := _BINDING.fullmatch(code):
        return _binding(match, number, limits)
    if match := _OBJECTION.fullmatch(code):
        check_length(match[1])
        return tree.Objection(number, match[1], parse_expression(match[2], limits))
    if match := _DONE.fullmatch(code):
        return (tree.RulingDone if match[1] else tree.Done)(number, parse_expression(match[2], limits))
    if match := _CONDITION.fullmatch(code):
        form = tree.While if match[1] == "while" else tree.Branch
        return form(number, parse_expression(match[2], limits), [])
    if code.endswith(":") and (match := _FOR.fullmatch(code[:-1])):
        return tree.For(number, _target(match[1], limits), parse_expression(match[2], limits), [])
    if code in ("break", "continue"):
        return tree.Jump(number, code)
    if re.fullmatch(r"try\s*:", code):
        return tree.Try(number, [], None, [])
    hint = _HINTS.get(first_word(line).rstrip("0123456789"), _DEFAULT_HINT)
    raise AtlError("syntax", f"{code[:60]!r} is not a statement", hint)


def first_word(line: Line) -> str:
    return re.split(r"\W", line.code, maxsplit=1)[0]


def _binding(match: re.Match[str], number: int, limits: Limits) -> tree.Binding:
    name, value = bindable_name(match["name"]), parse_expression(match["value"], limits)
    if match["letter"] in _BINDINGS:
        if match["adds"]:
            raise AtlError("syntax", "only A can add to a name", f"Write 'A {name} += ...'.")
        return _BINDINGS[match["letter"]](number, name, value)
    tag = (match["conf"] or "").strip("[]")
    conf = math.inf if tag == "x" else int(tag) if tag else None
    return tree.Assertion(number, name, value, conf, bool(match["adds"]))


def _target(text: str, limits: Limits) -> ast.expr:
    target = parse_expression(text, limits)
    check_target(target)
    return target
