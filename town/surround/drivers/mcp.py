"""An MCP server, on stdio or over streamable HTTP: whichever it answers on first."""

import itertools
import math
import os
import re
from collections.abc import Callable

import msgspec
import trio
from trio.lowlevel import FdStream

from actors import open_background
from protocol.records import Json
from town.base.http import HttpFailure, exchange
from town.base.text import excerpt
from town.surround.agent import Agent, AgentFailed
from town.surround.drivers.door import Door, answer_of
from town.surround.drivers.driver import TEXT_CHARACTERS_MAX, Driver, Message, field_of, value_in
from town.surround.history import Answer
from town.surround.profile import Call
from town.surround.stdio import Lines
from town.surround.wires.mcp import HANDSHAKE
from town.version import __version__

_HELLO = {
    "protocolVersion": HANDSHAKE,
    "capabilities": {},
    "clientInfo": {"name": "town", "version": __version__},
}
_GONE = HttpFailure("transport_error", "the server end with no answer", "Its output should say why.")


class Mcp(Driver):
    def __init__(self, session: "McpSession", call: Call) -> None:
        super().__init__(session.agent)
        self._session, self._call = session, call

    async def start(self) -> None:
        await self._session.start()

    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        params = {"name": self._call.mcp, "arguments": message.fill(self._call.arguments)}
        try:
            reply = await self._session.call(params)
        except HttpFailure as failure:
            return answer_of(failure)
        if not isinstance(result := reply.get("result"), dict):
            return Answer("error", seen=f"the MCP error {excerpt(field_of(reply, 'error.message'))}")
        parts = result["content"] if isinstance(result.get("content"), list) else []
        text = "".join(str(field_of(part, "text") or "") for part in parts)[:TEXT_CHARACTERS_MAX]
        message.conversation.answers.append(result.get("structuredContent") or value_in(text))
        return Answer("error", text, "a result with isError") if result.get("isError") else Answer("ok", text)


class McpSession:
    """Town's connection to the server, which is made anew for each of its lives."""

    def __init__(self, agent: Agent, door: Door) -> None:
        self.agent, self._door = agent, door
        self._ids = itertools.count(1)
        self._stdio: Lines | None = None
        self._theirs: list[int] = []
        self._awaited: dict[object, trio.MemorySendChannel[Json]] = {}
        self._headers: dict[str, str] | None = None
        """For each request, if it is on HTTP."""

    async def start(self) -> None:
        await self.agent.keep_serving(self._greet, self._new_pipes)

    async def call(self, params: Json) -> Json:
        """Raises `HttpFailure`."""
        return await self._request("tools/call", params, over_http=self._headers is not None)

    def _new_pipes(self) -> dict[str, int]:
        (stdin, to_server), (from_server, stdout) = os.pipe(), os.pipe()
        self._stdio, self._theirs = Lines(FdStream(from_server), FdStream(to_server)), [stdin, stdout]
        self.agent.sandbox.nursery.start_soon(self._read, self._stdio)
        return {"stdin": stdin, "stdout": stdout}

    async def _read(self, stdio: Lines) -> None:
        async for line, message in stdio.received():
            if "method" not in message and (waiter := self._awaited.pop(repr(message.get("id")), None)):
                waiter.send_nowait(message)
            elif "jsonrpc" not in message:
                self.agent.output.add(line + b"\n")
        while self._awaited:
            self._awaited.popitem()[1].close()

    async def _greet(self) -> None:
        async def on_stdio() -> None:
            try:
                await self._shake_hands(over_http=False)
            except HttpFailure:
                return  # It has ended, which is reported, or it serves HTTP.
            either.cancel()

        while self._theirs:
            os.close(self._theirs.pop())
        with trio.CancelScope() as either:
            async with open_background() as background:
                background.start_soon(on_stdio)
                await self._door.find(self.agent, lambda: self._shake_hands(over_http=True))

    async def _shake_hands(self, *, over_http: bool) -> None:
        self._headers = {} if over_http else None
        if "result" not in (reply := await self._request("initialize", _HELLO, over_http=over_http)):
            raise AgentFailed(
                f"initialize refused with {excerpt(reply.get('error'))}", "Its output should say why."
            )
        if self._headers is not None:
            self._headers["mcp-protocol-version"] = str(field_of(reply, "result.protocolVersion"))
        await self._request("notifications/initialized", {}, over_http=over_http)

    async def _request(self, method: str, params: Json, *, over_http: bool) -> Json:
        """Raises `HttpFailure`."""
        call_id = {} if method.startswith("notifications/") else {"id": next(self._ids)}
        line = msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params} | call_id)
        if over_http:
            return await self._post(line)
        assert self._stdio is not None
        if call_id:
            self._awaited[repr(call_id["id"])], reply = trio.open_memory_channel[Json](1)
        await self._stdio.send(line)
        self.agent.sandbox.clock.nudge()
        try:
            return await reply.receive() if call_id else {}
        except trio.EndOfChannel:
            raise _GONE from None

    async def _post(self, line: bytes) -> Json:
        assert self._headers is not None
        headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        url = f"{self._door.url}/mcp"
        reply = await exchange(
            self._door.http, "POST", url, timeout_s=math.inf, headers=headers | self._headers, content=line
        )
        if session := reply.require_success().headers.get("mcp-session-id"):
            self._headers["mcp-session-id"] = session
        body = reply.body.decode(errors="replace")
        messages = map(value_in, re.findall(r"^data: ?(.*?)\r?$", body, re.MULTILINE) or [body])
        return next((it for it in messages if isinstance(it, dict) and "method" not in it), {})
