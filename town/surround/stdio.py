"""An MCP server that the agent starts on stdio. It is real, and its tool calls pass the boundary."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, closing, suppress
from functools import partial

import msgspec
import trio
from trio.lowlevel import FdStream

from actors import open_background
from protocol.records import Json
from town.base.json_values import JsonError, parse_json
from town.surround.boundary import Boundary
from town.surround.faults.action import HangUp
from town.surround.profile import Tool
from town.surround.wires.call import Call
from town.surround.wires.mcp import tool_result
from town.surround.wires.messages import Request, Response, json_response
from town.surround.wires.tools import key_of, writes

LINE_BYTES_MAX = 32 << 20

_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError)


class Lines:
    """JSON-RPC over a pair of pipes."""

    def __init__(self, source: FdStream, sink: FdStream) -> None:
        self._source, self._sink = source, sink
        self._writing = trio.Lock()

    async def send(self, line: bytes) -> None:
        async with self._writing:
            with suppress(*_BROKEN):
                await self._sink.send_all(line + b"\n")

    async def received(self) -> AsyncIterator[tuple[bytes, Json]]:
        """Each line, and its fields if it is a JSON object."""
        unread = bytearray()
        while len(unread) <= LINE_BYTES_MAX and (chunk := await self._source.receive_some()):
            unread += chunk
            if b"\n" in chunk:
                *lines, unread = unread.split(b"\n")
                for line in map(bytes, lines):
                    value = None
                    with suppress(JsonError):
                        value = parse_json(line)
                    yield line, value if isinstance(value, dict) else {}
        self._sink.close()


async def relay(boundary: Boundary, ends: list[int]) -> None:
    """`ends` read from and write to the agent, and then the server. Returns once the server has ended."""
    with ExitStack() as stack:
        from_agent, to_agent, from_server, to_server = (
            stack.enter_context(closing(FdStream(it))) for it in ends
        )
        await _Relay(boundary, Lines(from_agent, to_server), Lines(from_server, to_agent)).run()


class _Relay:
    def __init__(self, boundary: Boundary, inward: Lines, outward: Lines) -> None:
        self._boundary, self._inward, self._outward = boundary, inward, outward
        self._awaited: dict[str, trio.MemorySendChannel[bytes]] = {}
        self._hints: dict[str, Json] = {}

    async def run(self) -> None:
        async with open_background() as self._calls:
            self._calls.start_soon(self._take_requests)
            async for line, message in self._outward.received():
                self._boundary.clock.nudge()
                result = message.get("result")
                if isinstance(result, dict) and isinstance(tools := result.get("tools"), list):
                    self._hints |= {
                        str(it.get("name")): it.get("annotations") or {}
                        for it in tools
                        if isinstance(it, dict)
                    }
                if "method" not in message and (waiter := self._awaited.pop(repr(message.get("id")), None)):
                    waiter.send_nowait(line)
                else:
                    await self._outward.send(line)
            await self._boundary.clock.sleep(0)  # A reply may still be on its way through the boundary.

    async def _take_requests(self) -> None:
        async for line, message in self._inward.received():
            self._boundary.clock.nudge()
            if message.get("method") == "tools/call" and isinstance(message.get("params"), dict):
                self._calls.start_soon(self._call, line, message)
            else:
                await self._inward.send(line)

    async def _call(self, line: bytes, message: Json) -> None:
        def refuse(_why: object, text: str) -> Response:
            current = {"resultType": "complete"} if b"modelcontextprotocol/protocolVersion" in line else {}
            result = tool_result(text) | {"isError": True} | current
            return json_response({"jsonrpc": "2.0", "id": message.get("id"), "result": result})

        name, arguments = str(message["params"].get("name"))[:64], message["params"].get("arguments") or {}
        tool, hints = self._boundary.history.profile.tools.get(name, Tool()), self._hints.get(name, {})
        call = Call(
            place=name,
            via="stdio",
            request=Request("POST", "", "", body=msgspec.json.encode(arguments)),
            encode=json_response,
            refuse=refuse,
            arguments=arguments,
            effect=tool.states_an_effect or (tool.effect is None and writes(hints)),
            key=key_of(tool, arguments, {}, guess=True),
        )
        with suppress(HangUp):  # A pipe loses nothing else with the reply.
            await self._boundary.serve(
                call, _Peer(self._outward), partial(self._ask_server, line, message.get("id"))
            )

    async def _ask_server(self, line: bytes, call_id: object) -> Response:
        self._awaited[repr(call_id)], reply = trio.open_memory_channel[bytes](1)
        await self._inward.send(line)
        return Response(200, {}, [await reply.receive()])


class _Peer:
    def __init__(self, lines: Lines) -> None:
        self._lines, self._line = lines, b""

    async def begin(self, head: Response) -> None:
        pass

    async def write(self, chunk: bytes) -> None:
        self._line += chunk

    async def end(self) -> None:
        await self._lines.send(self._line)
