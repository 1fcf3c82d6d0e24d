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

from protocol.records import Json
from town.base.json_values import map_scalars
from town.path.mcp.checks import schema_problem, value_problem
from town.path.mcp.client import Client
from town.path.mcp.transport import Broken
from town.path.profile import NONCE, with_nonce

OVERLAPPING_CALLS = 8
# A quicker call can finish before its cancellation arrives.
CANCELLABLE_S = 0.2

_PRIVATE_CHARACTERS_MIN = 6


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json = field(repr=False)

    def with_nonce(self, nonce: str) -> Json:
        filled: Json = with_nonce(self.arguments, nonce)
        return filled

    def without_values(self, text: str) -> str:
        values: list[Any] = []
        map_scalars(list(self.arguments.values()), values.append)
        parts = {part for value in values if isinstance(value, str) for part in NONCE.split(value)}
        for part in sorted(parts, key=len, reverse=True):
            if len(part) >= _PRIVATE_CHARACTERS_MIN:
                text = text.replace(part, "[argument]")
        return text


class Checks:
    def __init__(
        self, client: Client, record: Callable[[str, Json], None], calls: Sequence[Call], revision: str | None
    ) -> None:
        self._client = client
        self._record = record
        self._calls = calls
        self._revision = revision
        self._tools: dict[str, types.Tool] = {}
        self._working: list[tuple[Call, float]] = []
        """The calls that succeeded alone, and their seconds."""

    def in_order(self) -> list[Callable[[], Awaitable[None]]]:
        """Each is named for its stage, and raises `Broken` if nothing more can be learnt."""
        return [
            self.handshake,
            self.listing,
            self.tool_calls,
            self.overlapping_calls,
            self.errors,
            self.cancel,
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

        async def overlap(nonce: str) -> None:
            try:
                await self._call(calls[nonce], nonce, list(calls))
            except Broken as error:
                broken.append(error)
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for nonce in calls:
                nursery.start_soon(overlap, nonce)
        if broken:
            raise broken[0]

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
            await self._call(call)

    async def _still_answers(self) -> None:
        if self._offers_tools:
            await self._client.require(self._client.session.list_tools)

    async def _call(self, call: Call, nonce: str | None = None, in_flight: Sequence[str] = ()) -> bool:
        nonce = nonce or _new_nonce()
        answer = await self._client.call(call.tool, call.with_nonce(nonce))
        detail: Json = {"tool": call.tool, "outcome": _outcome(answer)}
        if isinstance(answer, MCPError):
            detail["error"] = self._client.quote(call.without_values(answer.message))
        elif isinstance(answer, types.CallToolResult) and answer.is_error:
            said = " ".join(block.text for block in answer.content if isinstance(block, types.TextContent))
            detail["error"] = self._client.quote(call.without_values(said))
        elif isinstance(answer, types.CallToolResult):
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


def _new_nonce() -> str:
    return secrets.token_hex(6)


def _outcome(answer: object) -> str:
    if isinstance(answer, MCPError):
        return "rpc_error"
    if isinstance(answer, types.InputRequiredResult):
        return "input_required"
    return "tool_error" if isinstance(answer, types.CallToolResult) and answer.is_error else "result"
