"""Calls to one A2A endpoint in one version. Each raises `HttpFailure`, and none is retried."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from protocol.a2a import rpc
from protocol.a2a.decode import WireError, decode_answer, decode_page, decode_task, decode_update
from protocol.a2a.encode import send_params
from protocol.a2a.values import VERSION_HEADER, Answer, Message, Part, Task, TaskPage, Update, Version
from protocol.canonical import canonical_bytes
from protocol.records import Json
from town.base.http import BODY_BYTES_MAX, HttpFailure, Reply, Stream, open_stream, status_failure

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_POLL_FIRST_S, _POLL_LONGEST_S, _POLL_GROWTH = 0.01, 1.0, 1.3


class RpcFailure(HttpFailure):
    """The agent answered with a JSON-RPC error. Its wording is left out, as any error body is."""

    def __init__(self, code: int | None, status: int) -> None:
        seen = "a JSON-RPC error with no code" if code is None else rpc.describe_code(code)
        if 200 <= status < 300:
            super().__init__("rpc_error", seen, "The agent's log should say why.")
        else:
            plain = status_failure(status)
            super().__init__(plain.category, f"{plain} with {seen}", plain.fix)
        self.code = code


@dataclass(frozen=True)
class Connection:
    """What every request to one agent shares."""

    http: httpx2.AsyncClient
    deadline: float
    """On Trio's clock."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    bytes_max: int = BODY_BYTES_MAX
    call_ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def open(
        self, url: str, headers: Mapping[str, str], content: bytes | None = None
    ) -> AbstractAsyncContextManager[Stream]:
        return open_stream(
            self.http,
            "GET" if content is None else "POST",
            url,
            timeout_s=self.deadline - trio.current_time(),
            bytes_max=self.bytes_max,
            headers={**self.headers, **headers},
            content=content,
        )


@dataclass(frozen=True)
class Client:
    connection: Connection
    url: str = field(repr=False)
    version: Version
    tenant: str = ""

    def within(self, seconds: float) -> Client:
        """The same client, with a deadline that many seconds from now."""
        return replace(self, connection=replace(self.connection, deadline=trio.current_time() + seconds))

    async def send(self, message: Message, *, wait: bool = True, call_id: str | None = None) -> Answer:
        """Even with `wait`, some agents answer with a task that is still running: see `settle`."""
        return await self._call("send", send_params(message, self.version, wait=wait), decode_answer, call_id)

    async def get(self, task_id: str) -> Task:
        return await self._call("get", {"id": task_id}, decode_task)

    async def cancel(self, task_id: str) -> Task:
        return await self._call("cancel", {"id": task_id}, decode_task)

    async def list_tasks(self, *, context_id: str = "", page_token: str = "") -> TaskPage:
        wanted = {"contextId": context_id, "pageToken": page_token}
        return await self._call("list", {name: text for name, text in wanted.items() if text}, decode_page)

    async def settle(self, answer: Answer) -> Answer:
        """Poll a running task until it ends or asks for input."""
        pause_s = _POLL_FIRST_S
        while isinstance(answer, Task) and answer.running:
            await trio.sleep_until(min(trio.current_time() + pause_s, self.connection.deadline))
            pause_s = min(pause_s * _POLL_GROWTH, _POLL_LONGEST_S)
            try:
                answer = await self.get(answer.id)
            except HttpFailure as failure:
                if failure.category == "http_status_429":
                    pause_s = _POLL_LONGEST_S  # Town's own polling may be what it objects to.
                    continue
                if failure.category != "timeout":
                    raise
                seen = f"a task still {answer.status.state} at the deadline"
                raise HttpFailure("timeout", seen, "End every task, or allow more time.") from None
        return answer

    def stream(self, message: Message) -> AbstractAsyncContextManager[AsyncIterator[Update]]:
        """Send a message and follow its updates. Leaving the block hangs up."""
        return self._updates("stream", send_params(message, self.version, wait=True))

    def subscribe(self, task_id: str) -> AbstractAsyncContextManager[AsyncIterator[Update]]:
        return self._updates("subscribe", {"id": task_id})

    def post(self, content: bytes, headers: Mapping[str, str] = {}) -> AbstractAsyncContextManager[Stream]:
        """Post any bytes to the endpoint, with this version's headers."""
        version = {VERSION_HEADER: "1.0"} if self.version == "1.0" else {}
        return self.connection.open(
            self.url, {"Content-Type": "application/json", **version, **headers}, content
        )

    def _request(self, operation: rpc.Operation, params: Json, call_id: int | str) -> bytes:
        tenant = {"tenant": self.tenant} if self.tenant and self.version == "1.0" else {}
        return canonical_bytes(rpc.request(call_id, rpc.METHODS[self.version][operation], params | tenant))

    async def _call(
        self, operation: rpc.Operation, params: Json, decode: Callable[[Any], T], call_id: str | None = None
    ) -> T:
        used_id = call_id or next(self.connection.call_ids)
        async with self.post(self._request(operation, params, used_id)) as stream:
            return _result(await stream.read(), used_id, decode)

    @asynccontextmanager
    async def _updates(self, operation: rpc.Operation, params: Json) -> AsyncIterator[AsyncIterator[Update]]:
        call_id = next(self.connection.call_ids)
        async with (
            self.post(self._request(operation, params, call_id), {"Accept": "text/event-stream"}) as stream,
            aclosing(_read_updates(stream, call_id)) as updates,
        ):
            yield updates


def new_message(content: Any, *, as_data: bool = False, context_id: str = "") -> Message:
    """A user's message. JSON goes as text unless asked otherwise: data parts turn integers into floats."""
    text = content if isinstance(content, str) else canonical_bytes(content).decode()
    part = Part(data=content) if as_data else Part(text=text)
    return Message(f"m-{secrets.token_hex(12)}", [part], context_id=context_id)


async def _read_updates(stream: Stream, call_id: int) -> AsyncGenerator[Update, None]:
    if stream.status != 200 or not stream.headers.get("Content-Type", "").startswith("text/event-stream"):
        yield _result(await stream.read(), call_id, decode_update)
        return
    async with aclosing(stream.event_data()) as events:
        async for data in events:
            yield _result(Reply(stream.status, stream.headers, data), call_id, decode_update)


def _result(reply: Reply, call_id: int | str, decode: Callable[[Any], T]) -> T:
    try:
        body = reply.json_object()
    except HttpFailure:
        reply.require_success()
        raise
    error = body.get("error")
    if error is not None and ("jsonrpc" in body or reply.require_success()):
        code = error.get("code") if isinstance(error, dict) else None
        raise RpcFailure(code if type(code) is int and abs(code) < 1 << 32 else None, reply.status)
    reply.require_success()
    try:
        if body.get("id", call_id) != call_id:
            raise WireError("the JSON-RPC id is not the request's")
        return decode(body.get("result"))
    except WireError as problem:
        fix = "Answer as the A2A specification says."
        raise HttpFailure("rpc_invalid_result", f"a reply in which {problem}", fix) from None
