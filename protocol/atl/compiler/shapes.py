"""What is known about a value before the program runs. It serves only to drop needless size checks."""

from __future__ import annotations

import ast
import math
from typing import Literal, NamedTuple

_WORD_BITS = 64


class Shape(NamedTuple):
    kind: Literal["int", "float", "number", "str", "list", "words", "dict", "range", "any"]
    bits: float = math.inf
    """For an integer, a bound on its length."""

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float", "number")

    @property
    def is_sized(self) -> bool:
        return self.kind in ("str", "list", "words", "dict")

    @property
    def is_word(self) -> bool:
        return self.kind == "int" and self.bits <= _WORD_BITS

    @property
    def element(self) -> Shape:
        """What iterating gives."""
        return {"range": INT, "str": STR, "words": STR}.get(self.kind, ANY)


ANY, INT, FLOAT, NUMBER = Shape("any"), Shape("int"), Shape("float"), Shape("number")
STR, LIST, DICT, RANGE = Shape("str"), Shape("list"), Shape("dict"), Shape("range")
BOOL, LENGTH = Shape("int", 1), Shape("int", _WORD_BITS)
WORDS = Shape("words")
"""What `split` gives: strings that, with one character between each, are no longer than the text was."""


def of_constant(value: object) -> Shape:
    if isinstance(value, int):
        return Shape("int", value.bit_length())
    return FLOAT if isinstance(value, float) else STR if isinstance(value, str) else ANY


def either(first: Shape, second: Shape) -> Shape:
    """A shape that covers both. Integer bounds widen in big steps, so that loops settle quickly."""
    if first == second:
        return first
    if first.kind == second.kind == "int":
        return LENGTH if max(first.bits, second.bits) <= _WORD_BITS else INT
    return NUMBER if first.is_number and second.is_number else ANY


def of_operation(operator: ast.operator, left: Shape, right: Shape) -> Shape:
    """The shape of the result, if the operation succeeds."""
    kinds = {left.kind, right.kind}
    if isinstance(operator, ast.Div):
        return FLOAT
    if kinds == {"int"}:
        return _of_integers(operator, left.bits, right.bits)
    if isinstance(operator, ast.Mod) and not left.is_number:
        return STR if left == STR else ANY
    if "float" in kinds:
        return FLOAT
    if isinstance(operator, ast.Mult):
        return NUMBER if left.is_number and right.is_number else ANY
    if left.is_number or right.is_number:
        return NUMBER
    if isinstance(operator, ast.Add):
        return STR if "str" in kinds else LIST if kinds & {"list", "words"} else ANY
    return DICT if "dict" in kinds else ANY


def _of_integers(operator: ast.operator, left_bits: float, right_bits: float) -> Shape:
    match operator:
        case ast.Mult():
            return Shape("int", left_bits + right_bits)
        case ast.Mod():
            return Shape("int", right_bits)
        case ast.Pow():
            return NUMBER
        case ast.LShift():
            return INT
    return Shape("int", max(left_bits, right_bits) + 1)
