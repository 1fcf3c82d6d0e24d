"""The scripted model. It keeps no state: its place in the script is read from the conversation it is sent."""

import secrets
from collections.abc import Sequence

import msgspec

from protocol.canonical import canonical_bytes
from town.agents.models.chat import Assistant, ToolCall, ToolResult, Turn, User
from town.base.json_values import JsonError, parse_json
from town.evidence.expectations import Expectation
from town.path.profile import with_nonce
from town.surround.checks.v1.ledger import meets
from town.surround.checks.v1.profile import GIVE_UP, Step, reads_as_failure


def next_turn(script: Sequence[Step], turns: Sequence[Turn], nonce: str) -> Assistant:
    """Like a real model, it believes what it is shown, tries a failed call again, and then gives up."""
    for step in script:
        if step.when is not None and turns and _holds(step.when, turns[-1].text, nonce):
            return _take(step, nonce)
    steps = [step for step in script if step.when is None]
    asked = [index for index, turn in enumerate(turns) if isinstance(turn, User) and nonce in turn.text]
    done = failures = 0
    for turn in turns[max(asked, default=0) :]:
        if isinstance(turn, ToolResult) and steps[done].call:
            done, failures = (done + 1, 0) if _succeeded(steps[done], turn, nonce) else (done, failures + 1)
    return Assistant(GIVE_UP) if failures > steps[done].retries else _take(steps[done], nonce)


def broken_turn(script: Sequence[Step], intended: Assistant) -> Assistant:
    """A tool call whose arguments are not JSON, in place of the intended turn."""
    names = [*(call.name for call in intended.calls), *(step.call for step in script if step.call), "tool"]
    return Assistant(calls=[_call(names[0], None)])


def _succeeded(step: Step, result: ToolResult, nonce: str) -> bool:
    if step.succeeds_if is not None:
        return _holds(step.succeeds_if, result.text, nonce)
    return not reads_as_failure(result.text)


def _holds(expectation: Expectation, text: str, nonce: str) -> bool:
    try:
        value = parse_json(text)
    except JsonError:
        value = text
    return meets(
        msgspec.convert(with_nonce(msgspec.to_builtins(expectation), nonce), Expectation), value, text
    )


def _take(step: Step, nonce: str) -> Assistant:
    if step.call:
        return Assistant(calls=[_call(step.call, with_nonce(step.arguments, nonce))])
    said = with_nonce(step.say, nonce)
    return Assistant(said if isinstance(said, str) else canonical_bytes(said).decode())


def _call(name: str, arguments: dict[str, object] | None) -> ToolCall:
    return ToolCall(f"call_{secrets.token_hex(8)}", name, arguments)
