"""Judging a probe of an MCP server."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from protocol.records import Event, Json, Stage
from town.base.effort import Overrun, effort_limit
from town.base.text import counted, excerpt, unknown
from town.evidence.expectations import schema_effort_s
from town.evidence.index import EventIndex
from town.evidence.verdicts import failed, inconclusive, not_tested, passed, skip_after_break

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

VERSION = "mcp-probe-0.1"

_NAME_A_TOOL = "Name a tool that is safe to call repeatedly: --call 'TOOL={...}'."
_NAMES_SHOWN = 8


class _Record(EventIndex):
    def __init__(self, profile: Json, events: Iterable[Event]) -> None:
        super().__init__(events)
        self.profile = profile

    def find(self, stage: str, kind: str) -> list[Event]:
        return self.of(f"mcp_{kind}", stage)

    @property
    def tools(self) -> list[Json]:
        return [tool for event in self.find("listing", "listed") for tool in event.detail["tools"]]


def evaluate(profile: Json, events: Iterable[Event]) -> list[Stage]:
    record = _Record(profile, events)
    stages = []
    for name, (check, expected, judge) in _STAGES.items():
        if name == check and (broken := record.find(name, "broken")):
            detail = broken[0].detail
            stages.append(
                failed(name, expected=expected, seen=detail["seen"], evidence=broken, fix=detail["fix"])
            )
        elif record.find(check, "check_finished"):
            stages.append(judge(name, record))
        else:
            stages.append(inconclusive(name, "The record does not show this check."))
    if profile["transport"] == "stdio":
        stages.append(_clean_stdout("clean_stdout", record))
    return skip_after_break(stages)


def _handshake(name: str, record: _Record) -> Stage:
    connected = record.find(name, "connected")
    server, revision = connected[0].detail["server"], connected[0].detail["revision"]
    return passed(name, f"{excerpt(server) if server else 'The server'} speaks {revision}.", connected)


def _listing(name: str, record: _Record) -> Stage:
    if not (listed := record.find(name, "listed")):
        return not_tested(name, "The server offers no tools.")
    names = Counter(tool["name"] for tool in record.tools)
    if repeated := [tool for tool, times in names.items() if times > 1]:
        seen = f"{excerpt(repeated[0])} {names[repeated[0]]} times"
        return failed(name, expected="each tool once", seen=seen, evidence=listed, fix="Rename one of them.")
    shown = [*map(excerpt, list(names)[:_NAMES_SHOWN]), *(["..."] if len(names) > _NAMES_SHOWN else [])]
    return passed(name, f"{counted(len(names), 'tool')}{': ' * bool(names)}{', '.join(shown)}", listed)


def _schemas(name: str, record: _Record) -> Stage:
    listed = record.find("listing", "listed")
    schemas = [
        (tool, side) for tool in record.tools for side in ("input", "output") if tool[side] is not None
    ]
    for tool, side in schemas:
        if problem := schema_problem(tool[side]):
            expected = f"a JSON Schema as the {side}Schema of {excerpt(tool['name'])}"
            fix = "Hosts drop such a tool, or refuse the whole server."
            return failed(name, expected=expected, seen=problem, evidence=listed, fix=fix)
    if not schemas:
        return not_tested(name, "The server lists no tools.")
    return passed(name, f"{counted(len(schemas), 'schema')} checked.", listed)


def _tool_calls(name: str, record: _Record) -> Stage:
    if not (wanted := record.profile["calls"]):
        return not_tested(name, _NAME_A_TOOL)
    names = {tool["name"] for tool in record.tools}
    for tool in wanted:
        if tool not in names:
            listed, fix = record.find("listing", "listed"), f"It is an {unknown('tool', tool, names)}"
            return failed(
                name, expected=f"{excerpt(tool)} in the list", seen="none", evidence=listed, fix=fix
            )
    answers = record.find(name, "call_answered")
    if stage := _bad_answer(name, answers, "Check the arguments given with --call."):
        return stage
    return passed(
        name, f"{counted(len(answers), 'call')} gave a result that fits its tool's schema.", answers
    )


def _overlapping_calls(name: str, record: _Record) -> Stage:
    if not (answers := record.find(name, "call_answered")):
        return not_tested(name, "No named call succeeded." if record.profile["calls"] else _NAME_A_TOOL)
    if stage := _bad_answer(name, answers, "It worked alone: check what concurrent or repeated calls share."):
        return stage
    echoing = [answer for answer in answers if answer.detail["nonces_seen"]]
    # A tool may show others' values beside the caller's, as a listing does. In place of them, it may not.
    if crossed := [
        answer for answer in echoing if answer.detail["nonce"] not in answer.detail["nonces_seen"]
    ]:
        seen = f"another call's in {len(crossed)} of {len(answers)} answers"
        fix = "Keep a call's state out of variables that calls share."
        return failed(
            name, expected="each answer to hold its own nonce", seen=seen, evidence=crossed, fix=fix
        )
    mixing = "none got another's answer" if echoing else "to check for crossed answers, have one echo $nonce"
    return passed(name, f"{len(answers)} calls at once all gave results; {mixing}.", answers)


def _errors(name: str, record: _Record) -> Stage:
    answers = record.find(name, "mistake_answered")
    for answer in answers:
        if answer.detail["outcome"] == "result":
            expected = f"an error for {answer.detail['mistake']}"
            fix = "Answer with a JSON-RPC error or isError: true, or a model will take it for an answer."
            return failed(name, expected=expected, seen="a success", evidence=[answer], fix=fix)
    return passed(name, f"{counted(len(answers), 'deliberate mistake')} reported as errors.", answers)


def _cancel(name: str, record: _Record) -> Stage:
    if not (sent := record.find(name, "cancel_sent")):
        return not_tested(name, "No named call ran long enough to be cancelled.")
    answers = record.find(name, "call_answered")
    if stage := _bad_answer(name, answers, "It worked before: release what a cancelled call holds."):
        return stage
    note = "The next call worked. Whether the cancelled work stopped cannot be seen from outside."
    return passed(name, note, sent + answers)


def _clean_stdout(name: str, record: _Record) -> Stage:
    closed = record.find("server", "closed")
    if closed and (stray := closed[0].detail["stray_stdout_lines"]):
        fix = "Log to stderr. The lines are in the bundle's state/server.log."
        return failed(
            name, expected="only JSON-RPC", seen=counted(stray, "other line"), evidence=closed, fix=fix
        )
    if not (closed and record.find("handshake", "connected")):
        return inconclusive(name, "The record does not show this check.")
    return passed(name, "Every line on stdout was a JSON-RPC message.", closed)


def _bad_answer(name: str, answers: list[Event], fix: str) -> Stage | None:
    for answer in answers:
        detail, tool = answer.detail, excerpt(answer.detail["tool"])
        if "error" in detail:
            seen = f"the error {detail['error']}"
            return failed(name, expected=f"a result from {tool}", seen=seen, evidence=[answer], fix=fix)
        if problem := detail.get("output_problem"):
            expected, fix = f"a result that fits the outputSchema of {tool}", "Clients refuse such a result."
            return failed(name, expected=expected, seen=problem, evidence=[answer], fix=fix)
        if detail["outcome"] == "input_required":
            return not_tested(name, f"{tool} asks for more input, which Town does not give.")
    return None


# Each stage's check, what a break during that check fell short of, and its judge.
_STAGES: dict[str, tuple[str, str, Callable[[str, _Record], Stage]]] = {
    "handshake": ("handshake", "an answer to server/discover or initialize", _handshake),
    "listing": ("listing", "the whole list of tools", _listing),
    "schemas": ("listing", "", _schemas),
    "tool_calls": ("tool_calls", "an answer to each named call", _tool_calls),
    "overlapping_calls": ("overlapping_calls", "an answer to each overlapping call", _overlapping_calls),
    "errors": ("errors", "an MCP error for a mistake, and answers after it", _errors),
    "cancel": ("cancel", "an answer to the call after a cancelled one", _cancel),
}


def schema_problem(schema: Json) -> str | None:
    import jsonschema

    try:
        # Patterns are JavaScript's, so one that Python cannot compile is not thereby wrong.
        _dialect(schema).check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except (ValueError, RecursionError):
        return "a $schema that is no URI, or nesting too deep to check"
    except jsonschema.SchemaError as error:
        return f"{excerpt(error.instance)} at {excerpt(error.json_path)}"
    return None


def value_problem(schema: Json, value: Any, *, seconds_max: float = math.inf) -> str | None:
    """Where a value breaks a valid schema, without quoting the value. No reference is fetched.

    A value that meets a pattern which Python cannot compile is given the benefit of the doubt.
    """
    import referencing.exceptions

    try:
        validator = _dialect(schema)(schema, registry=referencing.Registry())
        with effort_limit(min(schema_effort_s(value), seconds_max)):
            error = next(validator.iter_errors(value), None)
    except Overrun:
        return "a schema that takes too long to apply, as a runaway pattern does"
    except (referencing.exceptions.Unresolvable, RecursionError):
        return "a $ref that leads nowhere"
    except re.error:
        return None
    if error is None:
        return None
    if value is None:
        return "no structuredContent"
    return f"{excerpt(error.json_path)} break the rule {error.validator}: {excerpt(error.validator_value)}"


def _dialect(schema: Json) -> type[Validator]:
    import jsonschema.validators

    newest = jsonschema.Draft202012Validator
    if not isinstance(schema.get("$schema"), str):
        return newest
    return jsonschema.validators.validator_for(schema, default=newest)
