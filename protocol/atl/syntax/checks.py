"""Rules that need a whole function in view."""

from __future__ import annotations

import ast

from protocol.atl.errors import AtlError
from protocol.atl.limits import Limits
from protocol.atl.syntax import tree
from protocol.atl.syntax.lines import Line
from protocol.atl.syntax.whitelist import parse_unchecked

FLOOR_DIVISION_HINT = "'//' always starts a comment. To divide, write floor(a / b); to comment, use words."


def unresolved(objection: tree.Objection, line: int | None = None) -> AtlError:
    message = f"the objection {objection.reason!r} from line {objection.line} has no ruling"
    return AtlError("syntax", message, "Close it with 'R name = value' or 'R D value' first.", line)


def check_blocks(block: tree.Block, in_loop: bool = False) -> None:
    """Every objection has a ruling in its own block, and every jump has a loop."""
    pending: list[tree.Objection] = []
    for statement in block:
        match statement:
            case tree.Objection():
                pending.append(statement)
            case tree.Ruling() | tree.RulingDone():
                if not pending:
                    hint = "A ruling answers an 'O:reason condition' in the same block."
                    raise AtlError("syntax", "no objection is open in this block", hint, statement.line)
                pending.pop()
            case tree.Jump() if not in_loop:
                raise AtlError("syntax", f"'{statement.keyword}' is outside a loop", line=statement.line)
            case tree.Done() | tree.Jump() if pending:
                raise unresolved(pending[-1], statement.line)
        for inner in statement.blocks():
            check_blocks(inner, in_loop or isinstance(statement, tree.For | tree.While))
    if pending:
        raise unresolved(pending[-1], pending[-1].line)


def check_closures(function: tree.Definition, limits: Limits) -> None:
    """Python copies a function's names for each one nested in it, which would make compiling quadratic."""
    if sum(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in function.nodes) > limits.closures:
        message = f"{function.name} holds more than {limits.closures:,} lambdas and generator expressions"
        raise AtlError("limit", message, "Move some into another fn.", function.line)


def check_comments(function: tree.Definition, lines: list[Line], limits: Limits) -> None:
    """Refuse a comment that could be a divisor: `n // 2` would silently mean `n`."""
    bound = set(function.local_names)
    bound.update(node.arg for node in function.nodes if isinstance(node, ast.arg))
    for line in lines:
        follows_expression = not line.code.endswith(":") and line.code not in ("break", "continue")
        if follows_expression and _reads_as_divisor(line.comment.split("//")[0], bound, limits):
            message = f"'//{line.comment[:40]}' could be a division or a comment"
            raise AtlError("syntax", message, FLOOR_DIVISION_HINT, line.number)


def comment_cuts_expression(line: Line) -> bool:
    """Whether the comment holds the closing bracket or colon that the code before it lacks."""
    unclosed = sum(map(line.code.count, "([{")) > sum(map(line.code.count, ")]}"))
    return (unclosed and any(bracket in line.comment for bracket in ")]}")) or line.comment.endswith(":")


def _reads_as_divisor(text: str, bound: set[str], limits: Limits) -> bool:
    try:
        nodes = list(ast.walk(parse_unchecked(text, limits)))
    except AtlError:
        return False
    # `len(xs)` and `row["count"]` are as likely to be divisors as `n` is.
    exempt = {node.func for node in nodes if isinstance(node, ast.Call)}
    exempt |= {node.slice for node in nodes if isinstance(node, ast.Subscript)}
    operands = [node for node in nodes if isinstance(node, ast.Name | ast.Constant) and node not in exempt]
    return bool(operands) and all(
        node.id in bound if isinstance(node, ast.Name) else type(node.value) in (int, float)
        for node in operands
    )
