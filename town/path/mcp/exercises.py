"""What the probe does to a server, and what it records. `town.path.mcp.checks` judges the record.

Arguments and results can be private, so the record holds facts about them and never their values.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any

import msgspec
import trio
from mcp import MCPError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from protocol.records import Json
from town.base.json_values import map_scalars
from town.path.mcp.client import Client
from town.path.mcp.http import HttpTransport
from town.path.mcp.schemas import schema_problem, value_problem
from town.path.mcp.transport import Broken
from town.path.mcp.twins import LAST_WITH_SESSIONS, call_with_one_id
from town.path.profile import NONCE, with_nonce

OVERLAPPING_CALLS = 8
# A quicker call can finish before its cancellation arrives.
CANCELLABLE_S = 0.2

_PRIVATE_CHARACTERS_MIN = 6
_GRACE_S = 10
_SETTLING_S = 1
_AFTER_CANCEL = (
    "The cancel broke the server. When cancelled work ends, as a thread does, drop its result without "
    "answering or raising; if the SDK runs that work, upgrade it."
)


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json = field(repr=False)

    def with_nonce(self, nonce: str) -> Json:
        filled: Json = with_nonce(self.arguments, nonce)
        return filled

    @property
    def has_nonce(self) -> bool:
        return self.with_nonce("") != self.arguments

    def without_values(self, text: str) -> str:
        values: list[Any] = []
        map_scalars(list(self.arguments.values()), values.append)
        parts = {part for value in values if isinstance(value, str) for part in NONCE.split(value)}
        for part in sorted(parts, key=len, reverse=True):
            if len(part) >= _PRIVATE_CHARACTERS_MIN:
                text = text.replace(part, "[argument]")
        return text


@dataclass(frozen=True)
class Named:
    """The calls that the user named. No other tool is called."""

    calls: Sequence[Call] = ()
    read_back: Sequence[Call] = ()
    must_fail: Sequence[Call] = ()

    def by_option(self) -> dict[str, Sequence[Call]]:
        return {"--call": self.calls, "--read-back": self.read_back, "--must-fail": self.must_fail}


class Checks:
    def __init__(
        self, client: Client, record: Callable[[str, Json], None], named: Named, revision: str | None
    ) -> None:
        self._client = client
        self._record = record
        self._named = named
        self._calls = named.calls
        self._revision = revision
        self._tools: dict[str, types.Tool] = {}
        self._working: list[tuple[Call, float]] = []
        """The calls that succeeded alone, and their seconds."""
        self._acknowledged: dict[str, Call] = {}
        """By nonce."""

    def in_order(self) -> list[Callable[[], Awaitable[None]]]:
        """Each is named for its stage, and raises `Broken` if nothing more can be learnt."""
        return [
            self.handshake,
            self.listing,
            self.tool_calls,
            self.overlapping_calls,
            self.errors,
            self.read_back,
            self.must_fail,
            self.same_id,
            self.cancel,  # Last, as the likeliest to kill the server.
        ]

    @property
    def _offers_tools(self) -> bool:
        capabilities = self._client.session.server_capabilities
        return capabilities is not None and capabilities.tools is not None

    async def handshake(self) -> None:
        await self._client.connect(self._revision)
        session = self._client.session
        server = session.server_info and f"{session.server_info.name} {session.server_info.version}".strip()
        self._record(
            "mcp_connected", {"revision": session.protocol_version, "server": self._client.redact(server)}
        )

    async def listing(self) -> None:
        if self._offers_tools:
            tools = await self._client.tools()
            self._tools = {tool.name: tool for tool in tools}
            listed = [{"name": t.name, "input": t.input_schema, "output": t.output_schema} for t in tools]
            self._record("mcp_listed", {"tools": self._client.redact(listed)})

    async def tool_calls(self) -> None:
        for call in self._calls:
            if call.tool in self._tools:
                started = trio.current_time()
                if await self._call(call):
                    self._working.append((call, trio.current_time() - started))

    async def overlapping_calls(self) -> None:
        count = max(OVERLAPPING_CALLS, len(self._working))
        calls = {_new_nonce(): call for call, _ in islice(cycle(self._working), count)}
        broken: list[Broken] = []
        seconds, started = list(self._working), trio.current_time()

        async def overlap(nonce: str) -> None:
            try:
                await self._call(calls[nonce], nonce, list(calls))
                seconds.append((calls[nonce], trio.current_time() - started))
            except Broken as error:
                broken.append(error)
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for nonce in calls:
                nursery.start_soon(overlap, nonce)
        if broken:
            raise broken[0]
        # A first call is often slow only because it is the first.
        self._working = [(call, min(s for it, s in seconds if it is call)) for call, _ in self._working]

    async def errors(self) -> None:
        answer = await self._client.send(f"town/no-such-method-{_new_nonce()}")
        self._record("mcp_mistake_answered", {"mistake": "an unknown method", "outcome": _outcome(answer)})
        mistakes = {"an unknown tool": f"town_no_such_tool_{_new_nonce()}"} if self._offers_tools else {}
        for call in self._calls:
            if call.tool in self._tools and self._tools[call.tool].input_schema.get("required"):
                mistakes[f"a call of {call.tool} without its required arguments"] = call.tool
        for mistake, tool in mistakes.items():
            outcome = _outcome(await self._client.call(tool, {}))
            self._record("mcp_mistake_answered", {"mistake": mistake, "outcome": outcome})
        await self._still_answers()

    async def cancel(self) -> None:
        call, seconds = max(self._working, key=lambda timed: timed[1], default=(None, 0.0))
        if call is None or seconds < CANCELLABLE_S:
            return
        with trio.move_on_after(seconds / 4) as waiting:
            await self._client.call(call.tool, call.with_nonce(_new_nonce()))
        if waiting.cancelled_caught:
            self._record("mcp_cancel_sent", {"tool": call.tool})
            await self._call_after_cancel(call, seconds)

    async def _call_after_cancel(self, call: Call, seconds: float) -> None:
        # Ending before the whole test does keeps the blame off --timeout, where there is time to tell.
        left_s = trio.current_effective_deadline() - trio.current_time()
        patience_s = min(_patience_s(seconds), max(left_s - 0.1, 1 + 3 * seconds))
        try:
            with trio.move_on_after(patience_s) as waiting:
                await self._call(call)
        except Broken as broken:
            raise Broken(broken.seen, f"{_AFTER_CANCEL} {broken.fix}") from None
        if waiting.cancelled_caught:
            raise Broken(f"none in {patience_s:.0f} s, where it took {seconds:.1f} s before", _AFTER_CANCEL)

    async def read_back(self) -> None:
        readers = [call for call in self._named.read_back if call.tool in self._tools]
        writes = {nonce: call for nonce, call in self._acknowledged.items() if self._writes(call)}
        if not (readers and writes):
            return
        # What a reader says of values that were never written, since "no such note" may quote the name.
        blanks = [(reader, [await self._read(reader, _new_nonce()) for _ in range(2)]) for reader in readers]
        settled_at = trio.current_time() + _SETTLING_S
        for nonce, call in writes.items():
            if not (detail := await self._look_for(nonce, blanks))["found"]:
                await trio.sleep_until(settled_at)
                detail = await self._look_for(nonce, blanks)
            self._record("mcp_read_back", {"tool": call.tool, "nonce": nonce, **detail})

    def _writes(self, call: Call) -> bool:
        hints = self._tools[call.tool].annotations
        reads = (hints and hints.read_only_hint) or call.tool in [it.tool for it in self._named.read_back]
        return call.has_nonce and not reads

    async def _look_for(self, nonce: str, blanks: list[tuple[Call, list["_Reading"]]]) -> Json:
        """`found` is None where the answers cannot tell."""
        detail: Json = {"found": False}
        for reader, (blank, again) in blanks:
            reading = await self._read(reader, nonce)
            if reading.error:
                detail["error"] = reading.error
            elif len(reading.pieces) > len(blank.pieces):
                return {"found": True}
            elif reader.has_nonce and reading != blank:
                if blank == again or (blank.error and again.error):
                    return {"found": True}
                detail["found"] = None
        return detail

    async def _read(self, reader: Call, nonce: str) -> "_Reading":
        answer = await self._client.call(reader.tool, reader.with_nonce(nonce))
        if error := self._error_in(answer, reader):
            return _Reading([""], error)
        assert not isinstance(answer, MCPError)
        return _Reading(answer.model_dump_json(exclude={"meta"}).lower().split(nonce))

    async def must_fail(self) -> None:
        for call in self._named.must_fail:
            if call.tool in self._tools:
                answer = await self._client.call(call.tool, call.with_nonce(_new_nonce()))
                detail = {
                    "tool": call.tool,
                    "outcome": _outcome(answer),
                    "error": self._error_in(answer, call),
                }
                self._record("mcp_failure_answered", detail)

    async def same_id(self) -> None:
        transport = self._client.transport
        if isinstance(transport, HttpTransport) and (reason := await self._send_twins(transport)):
            self._record("mcp_check_skipped", {"reason": reason})

    async def _send_twins(self, transport: HttpTransport) -> str | None:
        """Why it could not be done, if so. Older hosts open a session even where Town needed none."""
        if self._revision in MODERN_PROTOCOL_VERSIONS:
            return "This revision has no sessions, in which ids could meet."
        traceable = [timed for timed in self._working if timed[0].has_nonce and timed[1] >= CANCELLABLE_S]
        if not traceable:
            return "No named call holds $nonce and runs long enough to overlap another."
        call, seconds = max(traceable, key=lambda timed: timed[1])
        nonces = [_new_nonce(), _new_nonce()]
        calls = {nonce: {"name": call.tool, "arguments": call.with_nonce(nonce)} for nonce in nonces}
        revision = self._revision or LAST_WITH_SESSIONS
        outcomes = await call_with_one_id(
            transport, revision, calls, gap_s=seconds / 4, patience_s=_patience_s(seconds)
        )
        for outcome in outcomes or ():
            self._record("mcp_twin_answered", {"tool": call.tool, "outcome": outcome})
        return None if outcomes else "The server opens no sessions, in which ids could meet."

    def _error_in(self, answer: object, call: Call) -> str | None:
        if isinstance(answer, MCPError):
            return self._client.quote(call.without_values(answer.message))
        if isinstance(answer, types.CallToolResult) and answer.is_error:
            said = " ".join(block.text for block in answer.content if isinstance(block, types.TextContent))
            return self._client.quote(call.without_values(said))
        return None

    async def _still_answers(self) -> None:
        if self._offers_tools:
            await self._client.require(self._client.session.list_tools)

    async def _call(self, call: Call, nonce: str | None = None, in_flight: Sequence[str] = ()) -> bool:
        nonce = nonce or _new_nonce()
        answer = await self._client.call(call.tool, call.with_nonce(nonce))
        detail: Json = {"tool": call.tool, "outcome": _outcome(answer)}
        if error := self._error_in(answer, call):
            detail["error"] = error
        elif isinstance(answer, types.CallToolResult):
            self._acknowledged[nonce] = call
            text = msgspec.json.encode(answer.model_dump(mode="json")).decode().lower()
            detail |= {"nonce": nonce, "nonces_seen": [other for other in in_flight if other in text]}
            schema = self._tools[call.tool].output_schema
            if schema is not None and schema_problem(schema) is None:
                left_s = trio.current_effective_deadline() - trio.current_time()
                problem = value_problem(schema, answer.structured_content, seconds_max=left_s)
                await trio.lowlevel.checkpoint()  # If the deadline cut the check short, it found nothing.
                detail["output_problem"] = self._client.redact(problem)
        self._record("mcp_call_answered", detail)
        return detail["outcome"] == "result" and not detail.get("output_problem")


@dataclass(frozen=True)
class _Reading:
    pieces: list[str]
    """The answer, split at the nonce that was looked for."""
    error: str = ""


def _patience_s(seconds: float) -> float:
    return _GRACE_S + 5 * seconds


def _new_nonce() -> str:
    return secrets.token_hex(6)


def _outcome(answer: object) -> str:
    if isinstance(answer, MCPError):
        return "rpc_error"
    if isinstance(answer, types.InputRequiredResult):
        return "input_required"
    return "tool_error" if isinstance(answer, types.CallToolResult) and answer.is_error else "result"
