"""What is true of a call to a tool, whichever protocol carries it."""

import re
from collections.abc import Iterator, Mapping

from protocol.canonical import fingerprint
from protocol.records import Json
from town.evidence.expectations import Expectation, Rule
from town.surround.profile import Tool

_USUAL_KEYS = re.compile(
    r"idempoten|^paypal-request-id$|^repeatability-request-id$|client_?(request_?)?token$", re.I
)


def key_of(tool: Tool, arguments: Json, headers: Mapping[str, str], *, guess: bool) -> str | None:
    """A digest of its idempotency key. With `guess`, the usual names count, unless it has its own."""
    if name := tool.idempotency_key:
        stated = (value for path, value in _fields(arguments) if f".{path}".endswith(f".{name}"))
        key = arguments.get(name) or headers.get(name.lower()) or next(stated, None)
    elif guess and name is None:
        # Deeper than that it is only data, as in `metadata`, unless it is among GraphQL's variables.
        given = [*headers.items(), *arguments.items(), *_fields(arguments.get("variables"))]
        key = next((value for word, value in given if _USUAL_KEYS.search(word)), None)
    else:
        key = None
    return fingerprint(key) if key else None


def _fields(value: object, prefix: str = "") -> Iterator[tuple[str, object]]:
    """At every depth, each with its dotted path."""
    for name, it in value.items() if isinstance(value, dict) else ():
        yield prefix + name, it
        yield from _fields(it, f"{prefix}{name}.")


def writes(hints: Json) -> bool:
    """By an MCP tool's annotations. One that has none may well only read, so it is not judged."""
    changes = hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True
    return changes and not hints.get("idempotentHint")


def problem_with(name: str, tool: Tool, arguments: Json) -> str:
    given = [word for word in tool.arguments if word in tool.required or arguments.get(word) is not None]
    shape = Expectation({word: Rule(type=tool.arguments[word]) for word in given})
    return next((f"{name} needs {it.expected}, and got {it.seen}." for it in shape.mismatches(arguments)), "")
