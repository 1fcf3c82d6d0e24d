"""A recording, over the other wires: they read each request, and it has the answer."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from town.base.json_values import parse_json
from town.surround.profile import SurroundProfile, Tool
from town.surround.recording.format import HttpCall, McpCall
from town.surround.recording.transcribe import as_asked, is_json, mcp_params
from town.surround.responders.recorded import Playback, Playbacks
from town.surround.wires.call import Call, Wire
from town.surround.wires.mcp import WholeResult, is_mcp
from town.surround.wires.messages import Request, Response, event_stream, json_response
from town.surround.wires.models.wire import fields_of
from town.surround.wires.tools import key_of, writes

_RPC_EVENT = re.compile(r'^data: ?(\{.*"jsonrpc".*\})', re.MULTILINE)
_PRINTABLE = "".join(map(chr, range(32, 127)))


class Replay:
    def __init__(
        self,
        wire: Wire,
        playbacks: Playbacks,
        profile: SurroundProfile,
        nonce_of: Callable[[Request], str],
    ) -> None:
        self._wire, self._playbacks, self._library = wire, playbacks, playbacks.library
        self._tools, self._nonce_of = profile.tools, nonce_of

    def read(self, request: Request) -> Call | Response | None:
        played = self._wire.read(request)
        if played is None or (isinstance(played, Call) and (played.prompt or played.via == "facilitator")):
            return played
        read = self._mcp if is_mcp(request) else self._http
        return read(request, played, self._playbacks.of(self._nonce_of(request)))

    def forget(self) -> None:
        self._wire.forget()

    def _http(self, request: Request, played: Call | Response, playback: Playback) -> Call | Response:
        match = playback.find(HttpCall(*as_asked(request, playback.scrub)))
        if isinstance(played, Response):
            if not (match and match.is_close and played.status == 200):
                return played
            taken = playback.take(match, "")
            return _response(taken, request, taken.reply)
        if match is None:
            return self._improvised(played)
        answered = match.call

        def guess() -> Any:
            nonlocal answered
            # The played service must know of an effect too, in case it is asked what the recording was not.
            made_up = played.guess() if request.method == "POST" else None
            answered = playback.take(match, played.place)
            if isinstance(made_up, dict) and "access_token" in made_up and isinstance(answered.reply, dict):
                return answered.reply | {"access_token": made_up["access_token"]}
            return answered.reply

        return replace(
            played,
            guess=guess,
            encode=lambda value: _response(answered, request, value),
            effect=played.effect and answered.status < 400,
            writes=played.writes and answered.status < 400,
            price=answered.price,
            # A recorded card never changes.
            own_faults={name: it for name, it in played.own_faults.items() if name != "peer_moves"},
        )

    def _mcp(self, request: Request, played: Call | Response, playback: Playback) -> Call | Response:
        message, server = fields_of(request), playback.scrub.address(request)
        method, listed = str(message.get("method")), self._library.tools.get(server)
        match = playback.find(McpCall(server, method, mcp_params(message, playback.scrub)))

        def recorded(place: str) -> WholeResult:
            assert match is not None
            return WholeResult(playback.take(match, place).result)

        if isinstance(played, Response):
            if match is None or played.status != 200:
                return played
            result = recorded(method) | {"resultType": "complete"}
            return json_response({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
        guess = played.guess
        if method == "tools/list" and listed is not None:
            return replace(played, guess=lambda: guess() | {"tools": list(listed.values())})
        if method != "tools/call":
            kept = ("capabilities", "instructions", "serverInfo")
            own = recorded(method) if match else {}
            return replace(played, guess=lambda: guess() | {it: own[it] for it in kept if it in own})
        tool = self._tools.get(played.place)
        if match is not None or played.place in (listed or ()):
            effect = (tool is None or tool.effect is None) and writes(
                self._library.hints(server, played.place)
            )
            played = replace(
                played,
                effect=played.effect or effect,
                key=key_of(tool or Tool(), played.arguments, request.headers, guess=True),
                problem=played.problem if tool else "",
            )
        return replace(played, guess=partial(recorded, played.place)) if match else self._improvised(played)

    def _improvised(self, call: Call) -> Call:
        def guess() -> Any:
            self._library.missed.add(call.place)
            return call.guess()

        return replace(call, guess=guess)


def _response(call: HttpCall, request: Request, value: Any) -> Response:
    """JSON-RPC's answers get the id of the request in hand."""

    def addressed(message: Any) -> bytes:
        is_rpc = isinstance(message, dict) and "jsonrpc" in message
        return msgspec.json.encode(message | {"id": fields_of(request).get("id")} if is_rpc else message)

    given = {"content-type": call.type, "location": call.location, "link": call.link}
    headers = {name: quote(text.strip(), _PRINTABLE) for name, text in given.items() if text.strip()}
    if value is None or call.status in (204, 304):
        return Response(call.status, headers, [call.binary or b""])
    if is_json(call.type) or not isinstance(value, str):
        return Response(call.status, headers, [addressed(value)])
    if not call.type.startswith("text/event-stream"):
        return Response(call.status, headers, [value.encode()])
    text = _RPC_EVENT.sub(lambda it: f"data: {addressed(parse_json(it[1])).decode()}", value)
    events = [it.encode() for it in text.replace("\r\n", "\n").split("\n\n") if it]
    return event_stream(events, len(events) // 2)
