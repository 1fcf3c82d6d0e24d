"""Turning real exchanges into a recording."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from protocol.records import Json
from protocol.x402 import DEMAND_HEADER
from town.agents.models.chat import User
from town.base.json_values import JsonError, map_scalars, parse_json
from town.surround.profile import Tool
from town.surround.recording.format import JSON, HttpCall, McpCall, Recording, Script, ToolUse
from town.surround.recording.model_turns import turn_in
from town.surround.recording.scrubber import Scrubber
from town.surround.wires.call import Call
from town.surround.wires.http import arguments_of
from town.surround.wires.mcp import is_mcp
from town.surround.wires.messages import Request, Response
from town.surround.wires.model import Models
from town.surround.wires.models.wire import fields_of
from town.surround.wires.telemetry import is_telemetry
from town.surround.wires.x402 import price_paid

_ARGUMENT_CHARACTERS_MAX = 2000
_DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)
_TEXT = re.compile(r"^text/|json|xml|javascript|urlencoded|^$")


class Exchange(NamedTuple):
    request: Request
    reply: Response


def transcribe(exchanges: Sequence[Exchange], scrub: Scrubber) -> Recording:
    """Trouble that passed, such as a 429, is left out, since Town makes its own."""
    for exchange in exchanges:
        scrub.learn(*exchange)
    recording, models, scripts = Recording(1), Models(), _Scripts(scrub)
    for request, reply in exchanges:
        is_report = is_telemetry(request) and request.method != "GET"
        is_passing = (
            reply.status in (401, 429) or reply.status >= 500 or DEMAND_HEADER.lower() in reply.headers
        )
        if is_report or is_passing or request.method == "OPTIONS":
            continue
        if isinstance(call := models.read(_standing_alone(request)), Call):
            scripts.add(call, reply)
        elif is_mcp(request):
            recording.mcp.extend(_mcp_calls(request, reply, scrub))
        elif call is None or "embed" in request.path.lower():
            recording.http.append(_http_call(request, reply, scrub))
    return replace(recording, model=scripts.all)


def as_asked(request: Request, scrub: Scrubber) -> tuple[str, Json]:
    """A request and its arguments, as a recording has them."""
    arguments = arguments_of(request, Tool(), {})
    if "jsonrpc" in arguments:
        arguments.pop("id", None)
    return f"{request.method} {scrub.address(request)}", _shortened(scrub(arguments))


def mcp_params(message: Json, scrub: Scrubber) -> Json:
    """Those that say what is asked, and not who asks."""
    params = message["params"] if isinstance(message.get("params"), dict) else {}
    kept = {name: params[name] for name in ("name", "arguments", "uri", "cursor") if params.get(name)}
    return _shortened(scrub(kept))


def _shortened(arguments: Json) -> Json:
    shortened: Json = map_scalars(
        arguments, lambda it: it[:_ARGUMENT_CHARACTERS_MAX] if isinstance(it, str) else it
    )
    return shortened


def _http_call(request: Request, reply: Response, scrub: Scrubber) -> HttpCall:
    body, kind = b"".join(reply.chunks), reply.headers.get("content-type", "")
    kind = "".join(re.findall("[ -~]", kind)).lower()
    leads = {name: scrub.text(reply.headers.get(name, "")) for name in ("location", "link")}
    call = replace(
        HttpCall(*as_asked(request, scrub), reply.status, kind), price=price_paid(request), **leads
    )
    with suppress(JsonError):
        value, kind = scrub(parse_json(body)), kind.partition(";")[0] or JSON
        if is_json(kind) and value is not None:
            return replace(call, reply=value, type=JSON if kind == JSON else kind)
    with suppress(UnicodeDecodeError):
        if _TEXT.search(call.type) and not (is_json(call.type) and body):
            return replace(call, reply=scrub.text(body.decode()) or None)
    return replace(call, binary=scrub.bytes(body))


def is_json(kind: str) -> bool:
    return kind.partition(";")[0].endswith(("/json", "+json"))


def _mcp_calls(request: Request, reply: Response, scrub: Scrubber) -> Iterator[McpCall]:
    message = fields_of(request)
    for part in _parts_of(reply):
        if (
            "method" in message
            and part.get("id") == message.get("id")
            and isinstance(part.get("result"), dict)
        ):
            result = {name: it for name, it in part["result"].items() if name != "resultType"}
            yield McpCall(
                scrub.address(request), str(message["method"]), mcp_params(message, scrub), scrub(result)
            )


def _parts_of(reply: Response) -> list[Json]:
    """The JSON objects in it, whether it is one, a list of them or a stream of events."""
    body, values = b"".join(reply.chunks), list[Any]()
    for text in _DATA.findall(body) or [body]:
        with suppress(JsonError):
            values += value if isinstance(value := parse_json(text), list) else [value]
    return [it for it in values if isinstance(it, dict)]


def _standing_alone(request: Request) -> Request:
    """Without what refers to the real server's memory of a conversation."""
    if not request.path.endswith("/responses") or not (body := fields_of(request)):
        return request
    body = {name: it for name, it in body.items() if name not in ("previous_response_id", "conversation")}
    if isinstance(items := body.get("input"), list):
        body["input"] = [it for it in items if isinstance(it, dict) and it.keys() - {"id", "type"}]
    return replace(request, body=msgspec.json.encode(body))


class _Scripts:
    def __init__(self, scrub: Scrubber) -> None:
        self.all: list[Script] = []
        self._scrub = scrub
        self._unfinished: dict[tuple[str, str], int] = {}

    def add(self, call: Call, reply: Response) -> None:
        assert call.prompt is not None
        if reply.status != 200 or (turn := turn_in(call.via, _parts_of(reply))) is None:
            return
        chat, scrub = call.prompt.chat, self._scrub
        asked = [it.text for it in chat.turns if isinstance(it, User)]
        if not asked and self.all:  # Only results, for a server that remembers the rest.
            asked = [self.all[max(self._unfinished.values(), default=-1)].asked]
        key = scrub.text("".join(asked[-1:])), scrub.text(chat.system)
        if key not in self._unfinished:
            self._unfinished[key] = len(self.all)
            self.all.append(Script(*key, turns=[]))
        if uses := [ToolUse(it.name, scrub(it.arguments)) for it in turn.calls if it.arguments is not None]:
            self.all[self._unfinished[key]].turns.append(uses)
        elif not turn.calls:
            index = self._unfinished.pop(key)
            self.all[index] = replace(self.all[index], say=scrub.text(turn.text))
