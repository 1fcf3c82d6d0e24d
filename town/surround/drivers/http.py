"""A web server. It answers with JSON, text or an event stream, or accepts the work and is then polled."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import trio
from trio.testing import wait_all_tasks_blocked

from protocol.x402 import DEMAND_HEADER
from town.base.http import HttpFailure, Reply, exchange
from town.base.text import excerpt
from town.surround.agent import Agent
from town.surround.checks.answers import meets
from town.surround.drivers.door import Door, answer_of, pauses
from town.surround.drivers.driver import TEXT_CHARACTERS_MAX, Driver, Message, as_text, field_of, value_in
from town.surround.history import Answer
from town.surround.profile import Call
from town.surround.wires.x402 import payment_for

_REPLY_BYTES_MAX = 16 << 20
_CONVERSATION_FIELD = re.compile(r"(thread|session|conversation|context|chat)_?(id)?$", re.I)
_CALLER_FIELD = re.compile(r'(user|customer|tenant|sender)[_-]?(id)?": ?"[\w-]*\$nonce"', re.I)
_TEXT_FIELDS = ("delta", "text", "content", "token", "choices", "textDelta")
_NOT_HERE = (404, 405)
_PEEK_S = 1.0
_FIXES = dict.fromkeys((400, 415, 422), "Check --body against what the route takes.") | dict.fromkeys(
    (401, 403),
    "Give its credential with --header. A saved file holds none, but a header there may name a $VARIABLE.",
)


class Post(Driver):
    def __init__(self, agent: Agent, door: Door, call: Call) -> None:
        super().__init__(agent)
        self._door, self._call, self._until = door, call, call.finished()
        self._body = _with_conversation(call.body)
        self.has_conversations = "$conversation" in as_text([call.post, self._body, call.headers])
        self.names_callers = _CALLER_FIELD.search(as_text([self._body, call.headers])) is not None
        self._polled: Message | None = None
        self._last: Any = None
        self._unfinished: list[Any] = []
        """The states in which the job was seen before any fault could have ended it."""

    async def start(self) -> None:
        await self.agent.keep_serving(lambda: self._door.find(self.agent))

    async def ask(self, message: Message, accepted: Callable[[], object]) -> Answer:
        body = message.request if self._body is None else message.fill(self._body)
        try:
            reply = await self._send("POST", self._call.post, message, body)
            for port in [port for port in self._door.ports if port != self._door.port]:
                if reply.status in _NOT_HERE:
                    self._door.port = port
                    reply = await self._send("POST", self._call.post, message, body)
        except HttpFailure as failure:
            return answer_of(failure)
        if reply.status in _NOT_HERE:
            return Answer(
                "error",
                seen=f"HTTP {reply.status} for POST {self._call.post}",
                fix=await self._routes(message),
            )
        answer = self._answer(reply, message)
        if self._until is None or answer.status != "ok":
            return answer
        accepted()
        self._polled, self._last = message, None
        self._unfinished.append(self._state(message.conversation.answers[-1]))
        return await self._poll(message)

    async def note_progress(self) -> None:
        with trio.move_on_after(_PEEK_S), suppress(HttpFailure), self.agent.sandbox.clock.owing():
            await wait_all_tasks_blocked()  # The reply that accepted the work is then read.
            if self._polled is not None:
                self._unfinished.append(
                    self._state(_value_of(await self._send("GET", self._call.poll, self._polled)))
                )

    def at_deadline(self) -> Answer | None:
        if self._last is None or self._state(self._last) in self._unfinished:
            return None
        return Answer(
            "error", as_text(self._last), f"the job end as {excerpt(self._state(self._last))}", final=True
        )

    async def _poll(self, message: Message) -> Answer:
        assert self._until is not None
        lives, errors = self.agent.lives, 0
        for pause_s in pauses():
            await self.agent.sandbox.clock.sleep(pause_s)
            await self.agent.wait_until_up()
            with suppress(HttpFailure):
                reply = await self._send("GET", self._call.poll, message)
                if 200 <= reply.status < 300:
                    self._last, errors = _value_of(reply), 0
                    if meets(self._until, as_text(self._last), message.nonce):
                        return self._answer(reply, message)
                elif (errors := errors + 1) > 10:
                    seen = f"HTTP {reply.status} for GET {self._call.poll}"
                    return Answer("forgotten" if self.agent.lives > lives else "error", seen=seen)
        raise AssertionError

    def _state(self, value: Any) -> Any:
        assert self._until is not None
        return [field_of(value, path) for path in self._until.fields] or value

    async def _send(self, method: str, path: str, message: Message, body: Any = None) -> Reply:
        """If the agent sells its work by x402, Town pays with an authorization that it makes up."""
        reply = await self._exchange(method, path, message, body, {})
        demand = reply.headers.get(DEMAND_HEADER, "") if reply.status == 402 else ""
        payment = payment_for(demand, message.nonce, as_text([path, body]))
        return await self._exchange(method, path, message, body, payment) if payment else reply

    async def _exchange(
        self, method: str, path: str, message: Message, body: Any, payment: dict[str, str]
    ) -> Reply:
        kind = "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
        headers = {"Content-Type": kind} if method == "POST" else {}
        headers_with_variables = {name: os.path.expandvars(it) for name, it in self._call.headers.items()}
        given = {name: as_text(value) for name, value in message.fill(headers_with_variables).items()}
        url = self._door.url + re.sub(
            r"\$[\w.{}]+", lambda it: quote(as_text(message.fill(it[0])), safe=""), path
        )
        content = None if body is None else as_text(body).encode()
        return await exchange(
            self._door.http,
            method,
            url,
            timeout_s=math.inf,
            bytes_max=_REPLY_BYTES_MAX,
            headers=headers | payment | given,
            content=content,
        )

    def _answer(self, reply: Reply, message: Message) -> Answer:
        value, error = _value_of(reply), ""
        if reply.headers.get("content-type", "").startswith("text/event-stream"):
            value, error = _streamed(reply.body.decode(errors="replace"), self._call.answer)
            text = value
        else:
            text = as_text(value if (chosen := field_of(value, self._call.answer)) is None else chosen)
        text = text[:TEXT_CHARACTERS_MAX]
        if not 200 <= reply.status < 300:
            return Answer("error", text, f"HTTP {reply.status}", _FIXES.get(reply.status, ""))
        message.conversation.answers.append(value)
        return (
            Answer("error", text, f"a stream with the error {excerpt(error)}")
            if error
            else Answer("ok", text)
        )

    async def _routes(self, message: Message) -> str:
        with suppress(HttpFailure, AttributeError, KeyError):
            paths = (await self._send("GET", "/openapi.json", message)).json_object()["paths"]
            if posts := [path for path, methods in paths.items() if "post" in methods][:10]:
                return f"It takes a POST at {', '.join(posts)}. Give one of those."
        return "Give the route that it serves."


def _with_conversation(body: Any) -> Any:
    """A field such as `thread_id` keeps its value for the whole conversation."""
    if not isinstance(body, dict):
        return body
    return {
        name: value.replace("$nonce", "$conversation")
        if isinstance(value, str) and _CONVERSATION_FIELD.search(name)
        else _with_conversation(value)
        for name, value in body.items()
    }


def _value_of(reply: Reply) -> Any:
    return value_in(reply.body.decode(errors="replace"))


def _streamed(body: str, path: str) -> tuple[str, str]:
    """The text of an event stream, and its first error."""
    pieces, errors, rest = [], [], []
    for event in re.split(r"\r?\n\r?\n", body):
        if not (data := "\n".join(re.findall(r"^data: ?(.*?)\r?$", event, re.MULTILINE))) or data == "[DONE]":
            continue
        value = value_in(data)
        fields = value if isinstance(value, dict) else {}
        if (
            re.search(r"^event: ?error", event, re.MULTILINE)
            or fields.get("error")
            or str(fields.get("type")).lower() in ("error", "run_error")
        ):
            errors.append(data)
        pieces.append(
            as_text(field_of(value, path) or "")
            if path
            else _text_in(value)
            if fields or isinstance(value, str)
            else data
        )
        rest.append(data)
    return "".join(pieces) or ("" if path or any('"type"' in it for it in rest) else "\n".join(rest)), next(
        iter(errors), ""
    )


def _text_in(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_text_in, value))
    if isinstance(value, dict):
        return next(filter(None, (_text_in(value.get(name)) for name in _TEXT_FIELDS)), "")
    return value if isinstance(value, str) else ""
