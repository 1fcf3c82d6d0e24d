"""Having a model write a function that an agent does not know, and repair it until it runs."""

import re
import textwrap
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import cache
from importlib.resources import files

import msgspec
import trio

from protocol.atl import AtlError, Limits, check
from protocol.atl.syntax.tree import Done, RulingDone
from town.agents.models import Assistant, Chat, Meter, Model, ModelError, RoomToReason, Tokens, Turn, User
from town.base.text import excerpt

REPAIRS_MAX = 3
OUTPUT_TOKENS_MAX = 1024

# This much is checked in a few milliseconds, so it needs no worker.
_LIMITS = Limits(source_bytes=6000)
_TASK_BYTES_MAX = 6000
_FEEDBACK_BYTES_MAX = 600
_FENCED = re.compile(r"^ *```.*\n((?s:.*?))^ *```", re.MULTILINE)

Trial = Callable[[str], Awaitable[object]]


class Wanted(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the model is told. It never sees the arguments' values, unless an error quotes one."""

    fn_name: str
    arg_names: Sequence[str] = ()
    kind: str | None = None
    description: str | None = None

    @property
    def header(self) -> str:
        return f"fn {self.fn_name}({', '.join(self.arg_names)}):"


class Authored(msgspec.Struct, frozen=True):
    source: str
    llm_calls: int
    tokens: Tokens


async def author(
    model: Model,
    wanted: Wanted,
    meter: Meter,
    *,
    timeout_s: float,
    trial: Trial | None = None,
    known: Collection[str] = (),
) -> Authored:
    """Source that defines the function, and that redefines none of the `known` ones.

    `trial(source)` runs each draft that passes the checks. An `AtlError` from it goes back to the model,
    so it must first undo what the draft did. It keeps its own deadline.

    Raises `AtlError` (class `limit` at the deadline) or `ModelError`. However it ends, `meter` has the cost.
    """
    deadline = trio.current_time() + timeout_s
    calls_before, tokens_before = meter.llm_calls, meter.reported
    turns: list[Turn] = [_opening(wanted)]
    drafts: list[str] = []
    model = RoomToReason(model)
    while True:
        answer = await _ask(model, turns, meter, deadline)
        source = _source_in(answer.text)
        try:
            _check_draft(source, wanted, known, cut_short=answer.cut_short)
            if trial is not None:
                await trial(source)
        except AtlError as error:
            if _is_failed_fetch(error) or trio.current_time() >= deadline:
                raise
            if len(drafts) == REPAIRS_MAX or source in drafts:
                message = (
                    f"the model's draft {len(drafts) + 1} of {wanted.fn_name} still fails: {error.message}"
                )
                raise AtlError(error.error_class, message, error.hint, error.line) from None
            drafts.append(source)
            turns += _repair_request(source, str(error))
        else:
            return Authored(source, meter.llm_calls - calls_before, meter.reported - tokens_before)


def mock_author(chat: Chat) -> Assistant:
    """What `mock:v1` writes. Raises `AtlError` for a task that it has no answer to."""
    opening = chat.turns[0]
    assert isinstance(opening, User)
    wanted = msgspec.json.decode(opening.text, type=Wanted)
    match (wanted.kind or "").strip().lower(), wanted.arg_names:
        case "constant", _:
            body = ["D 42"]
        case "valuation", [company, *_]:
            figures, rate = (_unused(name, wanted.arg_names) for name in ("figures", "discount_rate"))
            body = [
                f"X {figures} = load({company})",
                f"O:unreliable {figures}.conf == 0",
                f"R {figures} = refetch({company})",
                f"S {rate} = 0.08",
                f"D {figures}.revenue / (1 + {rate})",
            ]
        case "valuation", _:
            raise AtlError("runtime", "a valuation needs a company", "Name one argument, and pass its uri.")
        case _:
            hint = "Send its source, give the kind constant or valuation, or configure a real model."
            raise AtlError("runtime", f"the mock model cannot write {wanted.fn_name}", hint)
    return Assistant("\n  ".join([wanted.header, *body]))


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _opening(wanted: Wanted) -> User:
    """Refuses, before anything is spent, a task that no draft could satisfy."""
    task = msgspec.json.encode(wanted)
    if len(task) > _TASK_BYTES_MAX:
        raise AtlError("limit", f"a task's names and description may take at most {_TASK_BYTES_MAX:,} bytes")
    for name in (wanted.fn_name, *wanted.arg_names):
        if not name.isidentifier():
            raise AtlError("syntax", f"{excerpt(name)} is not a name", "Use letters, digits and underscores.")
    check(wanted.header, _LIMITS)
    return User(task.decode())


@cache
def _instructions() -> str:
    return files(__package__).joinpath("authoring.md").read_text(encoding="utf-8")


def _chat(turns: Sequence[Turn]) -> Chat:
    return Chat(_instructions(), tuple(turns), output_tokens_max=OUTPUT_TOKENS_MAX)


async def _ask(model: Model, turns: Sequence[Turn], meter: Meter, deadline: float) -> Assistant:
    try:
        return await model.complete(_chat(turns), meter, timeout_s=deadline - trio.current_time())
    except ModelError as error:
        if error.category == "timeout":
            hint = "Allow more time, or send the function's source."
            raise AtlError("limit", "the model did not answer before the deadline", hint) from None
        raise


def _source_in(text: str) -> str:
    """The program, without the prose and the reasoning that models put around it."""
    text = text.replace("\r\n", "\n").rpartition("</think>")[2]
    # With every fence paired, the search cannot fail far into the text and start again.
    blocks = _FENCED.findall(text + "\n```")
    programs = [block for block in map(textwrap.dedent, blocks) if re.search("^(#[0-9]+ )?fn ", block, re.M)]
    return (programs[-1] if programs else textwrap.dedent(text)).strip("\n") + "\n"


def _check_draft(source: str, wanted: Wanted, known: Collection[str], *, cut_short: bool) -> None:
    if cut_short:
        # Half a function can be valid ATL, and would quietly return None.
        raise AtlError("limit", "the answer was cut off for its length", "Write less.")
    functions = check(source, _LIMITS).functions
    function = functions.get(wanted.fn_name)
    if function is None or list(function.parameters) != list(wanted.arg_names):
        raise AtlError("syntax", f"the source has no line '{wanted.header}'")
    if not any(isinstance(statement, Done | RulingDone) for statement in function.statements):
        raise AtlError("syntax", f"{wanted.fn_name} returns nothing", "End it with 'D value'.", function.line)
    for name in functions:
        if name in known and name != wanted.fn_name:
            raise AtlError("syntax", f"{name} is already defined", "Rename it.", functions[name].line)


def _is_failed_fetch(error: AtlError) -> bool:
    """Asked to get past a fetch that failed, a model would make the data up."""
    return error.message.startswith("cannot load ")


def _repair_request(source: str, problem: str) -> list[Turn]:
    request = f"{_clip(problem, _FEEDBACK_BYTES_MAX)}\nAnswer with the whole corrected source."
    return [Assistant(f"```\n{_clip(source, _LIMITS.source_bytes)}```"), User(request)]


def _clip(text: str, bytes_max: int) -> str:
    """At most that many bytes as JSON, which is what a model's bound counts."""
    text = text[:bytes_max]
    while (excess := len(msgspec.json.encode(text)) - len('""') - bytes_max) > 0:
        text = text[: -(excess // 6 + 1)]
    return text
