"""Lines into functions and nested blocks."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from protocol.atl.errors import AtlError, over_limit
from protocol.atl.limits import Limits
from protocol.atl.syntax import checks, tree
from protocol.atl.syntax.forms import first_word, read_header, read_statement
from protocol.atl.syntax.lines import Line, read_lines
from protocol.atl.syntax.whitelist import bindable_name

_INDENT = 2
_ELSE = re.compile(r"else\s*:")
_EXCEPT = re.compile(r"except(?:\s++as\s++([^\s:]++))?\s*+:")


def parse_program(source: str, limits: Limits) -> tree.Program:
    """Raises `AtlError` for the first fault in `source`."""
    if len(source.encode(errors="replace")) > limits.source_bytes:
        raise over_limit("the source", limits.source_bytes, "bytes")
    return tree.Program(source, _Parser(deque(read_lines(source)), limits).functions())


class _Parser:
    def __init__(self, lines: deque[Line], limits: Limits) -> None:
        self._lines = lines
        self._limits = limits
        self._commented: list[Line] = []

    def functions(self) -> dict[str, tree.Definition]:
        functions: dict[str, tree.Definition] = {}
        while self._lines:
            with self._next_line() as line:
                function = read_header(line, self._limits)
                if function.name in functions:
                    raise AtlError("syntax", f"the function {function.name!r} is defined twice")
            function.body = self._block(_INDENT)
            checks.check_blocks(function.body)
            checks.check_closures(function, self._limits)
            checks.check_comments(function, self._commented, self._limits)
            self._commented.clear()
            functions[function.name] = function
        return functions

    def _block(self, indent: int) -> tree.Block:
        block = []
        while self._lines and self._lines[0].indent > indent - _INDENT:
            with self._next_line() as line:
                if line.indent != indent:
                    message = f"the line is indented by {line.indent} spaces, not {indent}"
                    raise AtlError("syntax", message, "A block sits exactly two spaces inside its header.")
                if indent > self._limits.nesting * _INDENT:
                    raise over_limit("the function", self._limits.nesting, "levels of nesting")
                if first_word(line) == "elif":
                    raise AtlError("syntax", "'elif' does not follow an 'if' block")
                statement = read_statement(line, self._limits)
            block.append(self._with_bodies(statement, indent))
        return block

    def _with_bodies(self, statement: tree.Statement, indent: int) -> tree.Statement:
        if isinstance(statement, tree.Branch | tree.While | tree.For | tree.Try):
            statement.body = self._block(indent + _INDENT)
        if isinstance(statement, tree.Branch):
            return self._conditional(statement, indent)
        if isinstance(statement, tree.Try):
            self._add_handler(statement, indent)
        return statement

    def _conditional(self, first: tree.Branch, indent: int) -> tree.If:
        conditional = tree.If(first.line, [first], [])
        while self._continues_with("elif", indent):
            with self._next_line() as line:
                branch = read_statement(line, self._limits)
            assert isinstance(branch, tree.Branch)
            branch.body = self._block(indent + _INDENT)
            conditional.branches.append(branch)
        if self._continues_with("else", indent) and _ELSE.fullmatch(self._lines[0].code):
            self._lines.popleft()
            conditional.otherwise = self._block(indent + _INDENT)
        return conditional

    def _add_handler(self, statement: tree.Try, indent: int) -> None:
        hint = "Follow the block with 'except:' or 'except as name:'."
        if not self._continues_with("except", indent):
            raise AtlError("syntax", "'try' has no 'except'", hint, statement.line)
        with self._next_line() as line:
            header = _EXCEPT.fullmatch(line.code)
            if header is None:
                raise AtlError("syntax", "'except' takes no error type or inline body", hint)
            statement.error_name = header[1] and bindable_name(header[1])
        statement.handler = self._block(indent + _INDENT)

    def _continues_with(self, word: str, indent: int) -> bool:
        return bool(self._lines) and self._lines[0].indent == indent and first_word(self._lines[0]) == word

    @contextmanager
    def _next_line(self) -> Iterator[Line]:
        """Take a line, and give its number to any error raised while it is read."""
        line = self._lines.popleft()
        if line.comment:
            self._commented.append(line)
        try:
            yield line
        except AtlError as error:
            error.line = line.number
            if error.error_class == "syntax" and checks.comment_cuts_expression(line):
                error.hint = checks.FLOOR_DIVISION_HINT
            raise
