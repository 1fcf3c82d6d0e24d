"""Two overlapping calls with one JSON-RPC id, posted by hand, since the SDK's client cannot send them."""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Literal

import httpx2
import trio

from protocol.records import Json
from town.base.http import HttpFailure, Reply, exchange, new_client, open_stream
from town.path.mcp.client import CLIENT_INFO
from town.path.mcp.http import GOODBYE_S, HttpTransport
from town.path.mcp.transport import MESSAGE_BYTES_MAX

Outcome = Literal["own", "crossed", "unmarked", "refused", "unanswered"]

LAST_WITH_SESSIONS = "2025-11-25"
_SESSION = "mcp-session-id"
_HANDSHAKE_S = 10


async def call_with_one_id(
    transport: HttpTransport, revision: str, calls: Mapping[str, Json], *, gap_s: float, patience_s: float
) -> list[Outcome] | None:
    """How each call ended, given their params by nonce. None if the server opens no session."""
    outcomes: dict[str, Outcome] = {}

    async def call(nonce: str) -> None:
        message = {"id": 1, "method": "tools/call", "params": calls[nonce]}
        outcomes[nonce] = _outcome(await session.post(message, patience_s), nonce, list(calls))
        if outcomes[nonce] == "crossed":
            nursery.cancel_scope.cancel()

    async with new_client() as client:
        client.headers.update({**transport.headers, "accept": "application/json, text/event-stream"})
        session = _Session(client, transport.endpoint)
        if not await session.open(revision):
            return None
        async with trio.open_nursery() as nursery:
            for nonce in calls:
                nursery.start_soon(call, nonce)
                await trio.sleep(gap_s)
        await session.close()
    return list(outcomes.values())


def _outcome(answer: Json | None, nonce: str, nonces: list[str]) -> Outcome:
    if answer is None:
        return "unanswered"
    if not isinstance(result := answer.get("result"), dict) or result.get("isError"):
        return "refused"
    seen = [it for it in nonces if it in str(result).lower()]
    return "own" if nonce in seen else "crossed" if seen else "unmarked"


@dataclass
class _Session:
    client: httpx2.AsyncClient
    url: str

    async def open(self, revision: str) -> bool:
        client_info = CLIENT_INFO.model_dump(exclude_none=True)
        offer = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client_info}
        answer = await self.post({"id": 0, "method": "initialize", "params": offer}, _HANDSHAKE_S)
        if not (answer and isinstance(result := answer.get("result"), dict)):
            return False
        self.client.headers["mcp-protocol-version"] = str(result.get("protocolVersion", revision))
        await self.post({"method": "notifications/initialized"}, _HANDSHAKE_S)
        return True

    async def close(self) -> None:
        if _SESSION in self.client.headers:
            with suppress(HttpFailure):
                await exchange(self.client, "DELETE", self.url, timeout_s=GOODBYE_S)

    async def post(self, message: Json, timeout_s: float) -> Json | None:
        """The response, which is empty for an HTTP error, or None if none came."""
        body = {"jsonrpc": "2.0", **message}
        with suppress(HttpFailure):
            async with open_stream(
                self.client, "POST", self.url, json=body, timeout_s=timeout_s, bytes_max=MESSAGE_BYTES_MAX
            ) as stream:
                if stream.status >= 300:
                    return {}
                if _SESSION in stream.headers:
                    self.client.headers[_SESSION] = stream.headers[_SESSION]
                if not stream.headers.get("content-type", "").lower().startswith("text/event-stream"):
                    return (await stream.read()).json_object()
                async with aclosing(stream.event_data()) as events:
                    async for data in events:
                        if "method" not in (sent := Reply(200, {}, data).json_object()):
                            return sent
        return None
