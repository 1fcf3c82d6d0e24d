"""The client over plain HTTP: one request for each call."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import msgspec
import trio

from protocol import mailbox as m
from protocol.envelopes import Reply, encode
from protocol.operations import Nothing, Operation, runs
from protocol.refusals import Refused
from town.agents.clients.base import A, Client, Keys, Q, Unreachable, pauses
from town.base import http

if TYPE_CHECKING:
    import httpx2

_RESPONSE_BYTES_MAX = 1 << 30


class HttpClient(Client):
    def __init__(self, connections: httpx2.AsyncClient, url: str, keys: Keys) -> None:
        self._connections = connections
        self._url = url
        self._run_id = keys.run_id
        self._headers = {"Content-Type": "application/json", **keys.headers()}
        self._notify = m.Notify(1.0)
        self._reached = False

    async def join(self, request: m.Join) -> m.Joined:
        joined = await self.call(runs.JOIN, request)
        self._headers["X-Town-Session"] = joined.session
        return joined

    async def receive(self, window: int = 1) -> list[m.Claim]:
        if window > 1:
            while not (
                batch := await self.call(runs.CLAIM_MANY, m.ClaimMany(window, self._notify.wait))
            ).claims:
                pass
            return batch.claims
        while (claim := await self.call(runs.CLAIM, Nothing())) is None:
            await self.call(runs.NOTIFY, self._notify)
        return [claim]

    async def _exchange(self, operation: Operation[Q, A], request: Q) -> A:
        waits = pauses()
        while True:
            try:
                response = await self._request(operation, request)
                self._reached = True
                return operation.answer(_reply_of(response))
            except http.HttpFailure as failure:
                broke_off = self._reached and failure.category == "transport_error"
                if not (broke_off and operation.repeatable and (pause_s := next(waits, 0))):
                    raise Unreachable(f"the town did not answer: saw {failure}. {failure.fix}") from None
            await trio.sleep(pause_s)

    async def _request(self, operation: Operation[Q, A], request: Q) -> http.Reply:
        route = operation.route
        assert route is not None, f"{operation.name} has no route"
        fields: dict[str, Any] = {"run_id": self._run_id} if "{run_id}" in route.path else {}
        fields |= {} if route.takes_body else msgspec.to_builtins(request)
        path = route.path.format_map({key: quote(str(value), safe="") for key, value in fields.items()})
        query = {
            key: value
            for key, value in fields.items()
            if value is not None and f"{{{key}}}" not in route.path
        }
        return await http.exchange(
            self._connections,
            route.method,
            f"{self._url}{path}?{urlencode(query)}".removesuffix("?"),
            timeout_s=operation.deadline_s + 5,
            bytes_max=_RESPONSE_BYTES_MAX,
            headers=self._headers,
            content=encode(request) if route.takes_body else None,
        )


def _reply_of(response: http.Reply) -> Reply:
    if (code := response.headers.get("X-Town-Error")) is None:
        return Reply(0, msgspec.Raw(response.require_success().body or b"null"))
    raise Refused.from_detail(code, response.json_object()["detail"])


@asynccontextmanager
async def open_http_client(url: str, keys: Keys) -> AsyncIterator[Client]:
    async with http.new_client() as connections:
        yield HttpClient(connections, url, keys)
