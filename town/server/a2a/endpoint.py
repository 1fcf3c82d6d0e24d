"""A2A over HTTP: the card, and JSON-RPC with server-sent events for streams."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec
import trio
from quart import Blueprint, Response, request

from protocol.a2a import rpc
from protocol.a2a.cards import CARD_PATHS, build_card, major_minor
from protocol.a2a.decode import WireError
from protocol.a2a.rpc import Code, RpcError
from protocol.a2a.values import VERSION_HEADER, VERSIONS
from protocol.canonical import fingerprint
from protocol.records import Json
from town.base.http import BODY_BYTES_MAX
from town.base.json_values import JsonError, parse_json
from town.server.a2a import methods
from town.server.a2a.handler import Denied
from town.server.a2a.tasks import TaskBoard

_BODY_DEADLINE_S = 30


class Endpoint:
    """The card names `public_url` if given, as behind a proxy, and else the address that its reader used."""

    def __init__(self, board: TaskBoard, path: str = "/", *, public_url: str | None = None) -> None:
        self.board = board
        self._path = path
        self._public_url = public_url

    def blueprint(self) -> Blueprint:
        blueprint = Blueprint("a2a", __name__)
        for card_path in CARD_PATHS:
            blueprint.add_url_rule(card_path, "card", self._serve_card)
        bare = self._path.rstrip("/")
        for path in {bare or "/", f"{bare}/"}:
            blueprint.add_url_rule(path, "call", self._serve_call, methods=["POST"])
        return blueprint

    def card(self, url: str, *, with_old_fields: bool) -> Json:
        return build_card(self.board.handler.identity, url, with_old_fields=with_old_fields)

    async def answer(self, caller: str, call: Json) -> Json | AsyncIterator[Json]:
        version, operation = methods.look_up(call["method"])
        try:
            return await methods.call(self.board, caller, version, operation, call.get("params") or {})
        except WireError as problem:
            raise RpcError(Code.INVALID_PARAMS, f"In params, {problem}.") from None

    async def _serve_card(self) -> Response:
        url = (self._public_url or request.host_url).rstrip("/") + self._path
        card = self.card(url, with_old_fields=_asked_version() != "1.0")
        headers = {"Vary": VERSION_HEADER, "Cache-Control": "max-age=300", "ETag": f'"{fingerprint(card)}"'}
        return _json(card, headers=headers)

    async def _serve_call(self) -> Response:
        call_id = None
        try:
            caller = await self.board.handler.authenticate(request.headers)
            call = await _read_call()
            call_id = call.get("id")
            _check_call(call)
            result = await self.answer(caller, call)
        except RpcError as error:
            return _json(rpc.refusal(call_id, error))
        except Denied as denied:
            challenge = {"WWW-Authenticate": "Bearer"} if denied.status == 401 else {}
            body = rpc.refusal(call_id, RpcError(Code.INVALID_REQUEST, str(denied)))
            return _json(body, denied.status, {**challenge, **denied.headers})
        if isinstance(result, dict):
            return _json(rpc.success(call_id, result))
        stream = Response(_events(call_id, result), 200, {"Cache-Control": "no-store"}, "text/event-stream")
        stream.timeout = None
        return stream


async def _read_call() -> Json:
    if not request.is_json:
        raise RpcError(Code.CONTENT_TYPE_NOT_SUPPORTED, "Send Content-Type: application/json.")
    body = bytearray()
    with trio.move_on_after(_BODY_DEADLINE_S) as reading:
        async for chunk in request.body:
            body += chunk
            if len(body) > BODY_BYTES_MAX:
                raise Denied(413, f"The body is over the limit of {BODY_BYTES_MAX:,} bytes.")
    if reading.cancelled_caught:
        raise Denied(408, f"The body did not arrive within {_BODY_DEADLINE_S} seconds.")
    try:
        call = parse_json(bytes(body))
    except JsonError as error:
        raise RpcError(Code.PARSE_ERROR, f"The body {error}.") from None
    if not isinstance(call, dict) or type(call.get("id")) not in (str, int, float, type(None)):
        raise RpcError(Code.INVALID_REQUEST, "Send one JSON-RPC object, whose id is text or a number.")
    return call


def _check_call(call: Json) -> None:
    if call.get("jsonrpc") != "2.0" or not isinstance(call.get("method"), str):
        raise RpcError(Code.INVALID_REQUEST, 'A call needs "jsonrpc": "2.0" and a method.')
    if _asked_version() not in VERSIONS:
        raise RpcError(Code.VERSION_NOT_SUPPORTED, f"This agent speaks A2A {' and '.join(VERSIONS)}.")


def _asked_version() -> str:
    return major_minor(request.headers.get(VERSION_HEADER, "").strip()) or "0.3"


async def _events(call_id: Any, results: AsyncIterator[Json]) -> AsyncIterator[bytes]:
    async for result in results:
        yield b"data: " + msgspec.json.encode(rpc.success(call_id, result)) + b"\n\n"


def _json(body: Json, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(msgspec.json.encode(body), status, dict(headers), "application/json")
