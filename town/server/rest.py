"""The HTTP surface: one route for each operation that has one.

A call is read from and answered on ASGI itself, since Quart's request costs more than most operations do.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from quart import Response
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from actors import open_background
from protocol.envelopes import ENVELOPE_BYTES_MAX, Call, Reply, encode
from protocol.operations import Nothing, Operation, Route
from protocol.refusals import Refused
from town.base.serving.hosting import HANG_UP
from town.server.bearer import bearer_of
from town.service.dispatcher import Caller, Dispatcher, HangUp


class _Abandoned(Exception):
    """The client has gone."""


async def serve_call(
    dispatcher: Dispatcher,
    operation: Operation[Any, Any],
    path: dict[str, str],
    scope: Any,
    receive: Any,
    send: Any,
) -> None:
    """`path` has the values of the route's placeholders."""
    route, headers = operation.route, headers_of(scope)
    assert route is not None
    caller = caller_of(headers, path.pop("run_id", ""))
    try:
        if (
            min(operation.request_bytes_max, float(headers.get(b"content-length", "inf")))
            > ENVELOPE_BYTES_MAX
        ):
            await dispatcher.recognise(caller, operation)
        body = await _receive_body(operation, headers, receive)
        call = _call_of(operation, route, body, path, scope["query_string"])
        answer = partial(dispatcher.dispatch, caller, [call])
        (reply,) = await (_unless_abandoned(answer, receive) if operation.waits else answer())
        if reply.error is not None:
            raise Refused.from_error(reply.error)
    except Refused as refusal:
        await send_refusal(send, refusal)
    except HangUp:
        scope["state"][HANG_UP]()
    except _Abandoned:
        pass
    else:
        result = bytes(reply.result)
        await (_send(send, 204, b"", {}) if result == b"null" else _send(send, route.status, result, {}))


def headers_of(scope: Any) -> dict[bytes, bytes]:
    """Of a header that is repeated, the first counts."""
    return dict(reversed(scope["headers"]))


def caller_of(headers: dict[bytes, bytes], run_id: str) -> Caller:
    session, admin_token, authorization = (
        headers.get(name, b"").decode("latin-1")
        for name in (b"x-town-session", b"x-town-admin", b"authorization")
    )
    return Caller(run_id, session, admin_token, bearer_of(authorization))


async def send_refusal(send: Any, refusal: Refused, prefix: str = "") -> None:
    """With the prefix `websocket.`, it answers a handshake."""
    await _send(
        send, refusal.kind.status, encode({"detail": refusal.detail()}), _headers_for(refusal), prefix
    )


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, content_type="application/json")


def refusal_response(refusal: Refused) -> Response:
    response = json_response({"detail": refusal.detail()}, refusal.kind.status)
    response.headers.update(_headers_for(refusal))
    return response


async def error_response(error: HTTPException) -> Response:
    response = json_response({"detail": error.name}, error.code or 500)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    return response


def _headers_for(refusal: Refused) -> dict[str, str]:
    # The body's shape is NANDA Town's, and does not always hold the code.
    headers = {"X-Town-Error": refusal.code}
    if refusal.kind.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif (wait_s := refusal.fields.get("retry_after_s")) is not None:
        headers["Retry-After"] = str(math.ceil(wait_s))
    return headers


async def _receive_body(operation: Operation[Any, Any], headers: dict[bytes, bytes], receive: Any) -> bytes:
    body, size = bytearray(), int(headers.get(b"content-length", 0))
    while max(size, len(body)) <= operation.request_bytes_max:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise _Abandoned
        body += event["body"]
        if not event.get("more_body"):
            return bytes(body)
    raise operation.too_large()


def _call_of(
    operation: Operation[Any, Any], route: Route, body: bytes, path: dict[str, str], query: bytes
) -> Call:
    if operation.request is Nothing:
        # Clients label even an empty body as JSON.
        return Call(0, operation.name)
    if route.takes_body:
        return Call.carrying(0, operation.name, body)
    fields = dict(reversed(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))) | path
    try:
        return operation.call(msgspec.convert(fields, operation.request, strict=False))
    except msgspec.ValidationError as error:
        raise Refused("invalid_request", f"{error}.", loc=["query"]) from None


async def _unless_abandoned(answer: Callable[[], Awaitable[list[Reply]]], receive: Any) -> list[Reply]:
    """A call that waits must not take work, or go on with a task, for a client that has gone."""

    async def watch() -> None:
        await receive()
        raise _Abandoned

    async with open_background() as nursery:
        nursery.start_soon(watch)
        return await answer()


async def _send(send: Any, status: int, body: bytes, more: dict[str, str], prefix: str = "") -> None:
    headers = [(name.lower().encode(), value.encode()) for name, value in more.items()]
    if body:
        headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": f"{prefix}http.response.start", "status": status, "headers": headers})
    await send({"type": f"{prefix}http.response.body", "body": body})
