"""Which expressions and names a program may contain. Whatever is not listed here is refused."""

from __future__ import annotations

import ast
import keyword
import unicodedata
import warnings

from protocol.atl.errors import AtlError, over_limit
from protocol.atl.limits import Limits

FETCHING_NAMES = frozenset({"load", "load_all", "refetch"})

_NAME_CHARS_MAX = 200
_BLOCKED_NAMES = {"eval", "exec", "open", "compile", "globals", "locals", "vars"} | {
    f"{verb}attr" for verb in ("get", "set", "del")
}
_OPERATIONS = (ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Subscript, ast.Slice)
_OPERATORS = (ast.boolop, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context)
_DISPLAYS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.comprehension)
_NAMES_AND_CALLS = (ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.Lambda, ast.arguments, ast.arg)
_ALLOWED = _OPERATIONS + _OPERATORS + _DISPLAYS + _COMPREHENSIONS + _NAMES_AND_CALLS

_UNPACKING = ("unpacking with * or **", "Pass the items themselves; join lists with + and dicts with |.")
_REFUSALS: dict[type, tuple[str, str | None]] = {
    ast.JoinedStr: ("an f-string", "Build text with +, str() or %."),
    ast.NamedExpr: ("':='", "Bind the name with Q on a line of its own."),
    ast.Starred: _UNPACKING,
}


def parse_expression(text: str, limits: Limits) -> ast.expr:
    """Raises `AtlError` unless `text` is one expression made only of allowed parts."""
    root = parse_unchecked(text, limits)
    pending: list[tuple[ast.AST, int]] = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > limits.nesting and isinstance(node, ast.expr):
            raise over_limit("the expression", limits.nesting, "levels of nesting")
        _check_capability(node)
        _check_form(node, limits)
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
    return root


def parse_unchecked(text: str, limits: Limits) -> ast.expr:
    """Python's reading of `text`, which must never reach the compiler."""
    if not text.strip():
        raise AtlError("syntax", "an expression is missing")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (RecursionError, MemoryError):
        raise over_limit("the expression", limits.nesting, "levels of nesting") from None
    except (SyntaxError, ValueError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error)
        if reason.startswith("too many nested"):
            raise over_limit("the expression", limits.nesting, "levels of nesting") from None
        if reason.startswith("Exceeds the limit"):
            raise over_limit("an integer", limits.integer_bits, "bits") from None
        hint = "An expression cannot continue on the next line." if "never closed" in reason else None
        raise AtlError("syntax", f"cannot read the expression: {reason}", hint) from None


def bindable_name(text: str) -> str:
    """`text` in the normal form that Python gives names. Raises `AtlError` if it may not be bound."""
    name = unicodedata.normalize("NFKC", text)
    if not text.isidentifier() or keyword.iskeyword(name):
        raise AtlError("syntax", f"{text[:60]!r} is not a name", "Only a single, plain name can be bound.")
    _check_name(name)
    check_length(name)
    if name in FETCHING_NAMES:
        raise AtlError("syntax", f"{name!r} cannot be rebound", "Choose another name.")
    return name


def check_length(name: str) -> None:
    """Names are repeated on trace lines, whose number alone is limited."""
    if len(name) > _NAME_CHARS_MAX:
        raise over_limit("a name", _NAME_CHARS_MAX, "characters")


def check_target(target: ast.expr) -> None:
    """A loop binds a name, or a tuple of targets."""
    if isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            check_target(element)
    elif isinstance(target, ast.Name):
        bindable_name(target.id)
    elif isinstance(target, ast.Starred):
        raise _refusal(*_UNPACKING)
    else:
        raise AtlError("syntax", "a loop can bind only names")


def _check_capability(node: ast.AST) -> None:
    match node:
        case ast.Name(id=name):
            _check_name(name)
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) if name.startswith("__"):
            raise _refusal(repr(name), f"Read a field of that name as value[{name!r}].")
        case ast.keyword(arg=None):
            raise _refusal(*_UNPACKING)
        case ast.Dict(keys=keys) if None in keys:
            raise _refusal(*_UNPACKING)
        case ast.arguments() if node.vararg or node.kwarg or node.kwonlyargs:
            raise _refusal(*_UNPACKING)
        case ast.comprehension(is_async=1):
            raise _refusal("an async comprehension")
        case _ if not isinstance(node, _ALLOWED):
            raise _refusal(*_REFUSALS.get(type(node), (repr(type(node).__name__.lower()), None)))


def _check_form(node: ast.AST, limits: Limits) -> None:
    match node:
        case ast.Constant(value=int(number)) if number.bit_length() > limits.integer_bits:
            raise over_limit("an integer", limits.integer_bits, "bits")
        case ast.Constant(value=value) if not isinstance(value, str | int | float | None):
            raise AtlError("syntax", f"ATL has no {type(value).__name__} values")
        case ast.MatMult():
            raise AtlError("syntax", "ATL has no '@' operator")
        case ast.comprehension(target=target):
            check_target(target)
        case ast.arguments():
            check_distinct([bindable_name(arg.arg) for arg in node.posonlyargs + node.args], "parameter")
        case ast.Call(keywords=keywords):
            check_distinct([word.arg for word in keywords if word.arg], "argument")


def check_distinct(names: list[str], noun: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise AtlError("syntax", f"the {noun} {name!r} appears twice")
        seen.add(name)


def _check_name(name: str) -> None:
    if name.startswith("__") or name in _BLOCKED_NAMES:
        raise _refusal(f"the name {name!r}")


def _refusal(what: str, hint: str | None = None) -> AtlError:
    return AtlError("security", f"{what} is not allowed", hint)
