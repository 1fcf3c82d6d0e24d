"""Judging a probe of an MCP server."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from protocol.records import Event, Json, Stage
from town.base.text import counted, excerpt, unknown
from town.evidence.index import EventIndex
from town.evidence.verdicts import failed, inconclusive, not_tested, passed, skip_after_break
from town.path.mcp.schemas import schema_problem

VERSION = "mcp-probe-0.2"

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


_Table = dict[str, tuple[str, str, Callable[[str, _Record], Stage]]]


def evaluate(profile: Json, events: Iterable[Event]) -> list[Stage]:
    applies = {
        "read_back": profile["read_back"],
        "must_fail": profile["must_fail"],
        "same_id": profile["transport"] == "http",
    }
    return _judge({name: row for name, row in _STAGES.items() if applies.get(name, True)}, profile, events)


def evaluate_v1(profile: Json, events: Iterable[Event]) -> list[Stage]:
    """For bundles that name `mcp-probe-0.1`."""
    return _judge(_STAGES_V1, profile, events)


def _judge(table: _Table, profile: Json, events: Iterable[Event]) -> list[Stage]:
    record = _Record(profile, events)
    stages = []
    for name, (check, expected, judge) in table.items():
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
    if stage := _unlisted(name, record, wanted):
        return stage
    answers = record.find(name, "call_answered")
    if stage := _bad_answer(name, answers, "Check the arguments given with --call."):
        return stage
    return passed(
        name, f"{counted(len(answers), 'call')} gave a result that fits its tool's schema.", answers
    )


def _tool_calls_as_tested(name: str, record: _Record) -> Stage:
    stage, answers = _tool_calls(name, record), record.find(name, "call_answered")
    unchecked = sum("output_problem" not in answer.detail for answer in answers)
    if stage.status != "passed" or not unchecked:
        return stage
    note = (
        f"{counted(len(answers), 'call')} gave a result; {unchecked} had no outputSchema to check it against."
    )
    return replace(stage, note=note)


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


def _overlapping_calls_as_tested(name: str, record: _Record) -> Stage:
    stage, answers = _overlapping_calls(name, record), record.find(name, "call_answered")
    echoing = sum(bool(answer.detail.get("nonces_seen")) for answer in answers)
    if stage.status != "passed" or not echoing:
        return stage
    sent = f"{len(answers)} calls at once, with distinct ids, gave results"
    return replace(stage, note=f"{sent}; {echoing} echoed a nonce, each its own.")


def _read_back(name: str, record: _Record) -> Stage:
    if stage := _unlisted(name, record, record.profile["read_back"]):
        return stage
    if not (reads := record.find(name, "read_back")):
        return not_tested(name, "No call that holds $nonce was acknowledged by a tool that writes.")
    if lost := [read for read in reads if read.detail["found"] is False]:
        seen, error = f"no trace of {len(lost)} of {len(reads)}", lost[0].detail.get("error")
        fix = (
            "Acknowledge a write only once it is stored, and keep overlapping writes from undoing each other."
        )
        if len(lost) == len(reads):
            fix = "Check that --read-back reads what --call writes." + f" It gave the error {error}." * bool(
                error
            )
        return failed(
            name, expected="each acknowledged call to be readable", seen=seen, evidence=lost, fix=fix
        )
    if not all(read.detail["found"] for read in reads):
        return inconclusive(
            name, "Its answers vary and omit the nonce, so a lost write could not show.", reads
        )
    return passed(name, f"{counted(len(reads), 'acknowledged call')} could be read back.", reads)


def _must_fail(name: str, record: _Record) -> Stage:
    if stage := _unlisted(name, record, record.profile["must_fail"]):
        return stage
    answers = record.find(name, "failure_answered")
    for answer in answers:
        tool = excerpt(answer.detail["tool"])
        if answer.detail["outcome"] == "result":
            fix = "Set isError: true, or a host and its model will take the failure for an answer."
            return failed(
                name, expected=f"an error from {tool}", seen="a success", evidence=[answer], fix=fix
            )
    if any(answer.detail["outcome"] == "input_required" for answer in answers):
        return not_tested(name, "A tool asks for more input, which Town does not give.")
    errors = ", ".join(answer.detail["error"] for answer in answers)
    return passed(name, f"{counted(len(answers), 'call')} flagged as failed: {errors}", answers)


def _same_id(name: str, record: _Record) -> Stage:
    if skipped := record.find(name, "check_skipped"):
        return not_tested(name, skipped[0].detail["reason"])
    answers = record.find(name, "twin_answered")
    outcomes = [answer.detail["outcome"] for answer in answers]
    fix = (
        "MCP forbids a client to reuse an id, but some hosts do. "
        "Serve without sessions, or refuse an id that is still in flight."
    )
    for outcome, seen in (("crossed", "one get the other's answer"), ("unanswered", "one left unanswered")):
        if amiss := [answer for answer in answers if answer.detail["outcome"] == outcome]:
            expected = "two overlapping calls with one id each to get its own answer, or a refusal"
            return failed(name, expected=expected, seen=seen, evidence=amiss, fix=fix)
    if outcomes == ["own", "own"]:
        return passed(name, "Two overlapping calls with one id each got its own answer.", answers)
    if set(outcomes) == {"own", "refused"}:
        return passed(name, "Of two overlapping calls with one id, one was served and one refused.", answers)
    why = "Both calls were refused" if set(outcomes) == {"refused"} else "The answers omit $nonce"
    return not_tested(name, f"{why}, so a mix-up could not show.")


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


def _unlisted(name: str, record: _Record, wanted: list[str]) -> Stage | None:
    names = {tool["name"] for tool in record.tools}
    if (tool := next((tool for tool in wanted if tool not in names), None)) is None:
        return None
    listed, fix = record.find("listing", "listed"), f"It is an {unknown('tool', tool, names)}"
    return failed(name, expected=f"{excerpt(tool)} in the list", seen="none", evidence=listed, fix=fix)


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
_STAGES_V1: _Table = {
    "handshake": ("handshake", "an answer to server/discover or initialize", _handshake),
    "listing": ("listing", "the whole list of tools", _listing),
    "schemas": ("listing", "", _schemas),
    "tool_calls": ("tool_calls", "an answer to each named call", _tool_calls),
    "overlapping_calls": ("overlapping_calls", "an answer to each overlapping call", _overlapping_calls),
    "errors": ("errors", "an MCP error for a mistake, and answers after it", _errors),
    "cancel": ("cancel", "an answer to the call after a cancelled one", _cancel),
}
_STAGES: _Table = {name: row for name, row in _STAGES_V1.items() if name != "cancel"} | {
    "tool_calls": (*_STAGES_V1["tool_calls"][:2], _tool_calls_as_tested),
    "overlapping_calls": (*_STAGES_V1["overlapping_calls"][:2], _overlapping_calls_as_tested),
    "read_back": ("read_back", "an answer to each read", _read_back),
    "must_fail": ("must_fail", "an MCP error for a call that must fail", _must_fail),
    "same_id": ("same_id", "an answer or a refusal for two calls with one id", _same_id),
    "cancel": _STAGES_V1["cancel"],
}
