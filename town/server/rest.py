"""The HTTP surface: one route for each operation that has one."""

import math
from typing import Any

import msgspec
import trio
from quart import Blueprint, Response, request
from quart.wrappers.base import BaseRequestWebsocket
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestEntityTooLarge

from protocol.envelopes import Call, encode
from protocol.operations import Nothing, Operation, Route
from protocol.refusals import Refused
from town.base.serving.hosting import HANG_UP
from town.server.bearer import bearer_in
from town.service.dispatcher import Caller, Dispatcher, HangUp


def rest_routes(dispatcher: Dispatcher) -> Blueprint:
    routes = Blueprint("rest", __name__)
    for operation in dispatcher.operations.values():
        if (route := operation.route) is not None:
            rule = route.path.replace("{", "<").replace("}", ">")
            view = _view(dispatcher, operation, route)
            routes.add_url_rule(rule, operation.name, view, methods=[route.method])
    routes.app_errorhandler(HTTPException)(_http_error)
    return routes


def caller_of(arrival: BaseRequestWebsocket, run_id: str) -> Caller:
    headers = arrival.headers
    return Caller(
        run_id, headers.get("X-Town-Session", ""), headers.get("X-Town-Admin", ""), bearer_in(headers)
    )


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode(value), status, content_type="application/json")


def refusal_response(refusal: Refused) -> Response:
    response = json_response({"detail": refusal.detail()}, refusal.kind.status)
    # The body's shape is NANDA Town's, and does not always hold the code.
    response.headers["X-Town-Error"] = refusal.code
    response.headers.update(advice_headers(refusal))
    return response


def advice_headers(refusal: Refused) -> dict[str, str]:
    if refusal.kind.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    wait_s = refusal.fields.get("retry_after_s")
    return {} if wait_s is None else {"Retry-After": str(math.ceil(wait_s))}


def _view(dispatcher: Dispatcher, operation: Operation[Any, Any], route: Route) -> Any:
    async def view(run_id: str = "", **path_fields: str) -> Response:
        try:
            call = await _read_call(operation, route, path_fields)
            (reply,) = await dispatcher.dispatch(caller_of(request, run_id), [call])
        except Refused as refusal:
            return refusal_response(refusal)
        except HangUp:
            request.scope["state"][HANG_UP]()
            await trio.sleep_forever()
        if reply.error is not None:
            return refusal_response(Refused.from_error(reply.error))
        if bytes(reply.result) == b"null":
            return Response(b"", 204)
        return json_response(reply.result, route.status)

    return view


async def _read_call(operation: Operation[Any, Any], route: Route, path_fields: dict[str, str]) -> Call:
    if operation.request is Nothing:
        # Clients label even an empty body as JSON.
        return Call(0, operation.name)
    if route.takes_body:
        return Call.carrying(0, operation.name, await read_body(operation))
    try:
        fields = msgspec.convert(request.args.to_dict() | path_fields, operation.request, strict=False)
    except msgspec.ValidationError as error:
        raise Refused("invalid_request", f"{error}.", loc=["query"]) from None
    return operation.call(fields)


async def read_body(operation: Operation[Any, Any]) -> bytes:
    if (request.content_length or 0) > operation.request_bytes_max:
        raise operation.too_large()
    try:
        body = await request.get_data(cache=False, as_text=False)
    except RequestEntityTooLarge:
        raise operation.too_large() from None
    assert isinstance(body, bytes)
    if len(body) > operation.request_bytes_max:
        raise operation.too_large()
    return body


async def _http_error(error: HTTPException) -> Response:
    response = json_response({"detail": error.name}, error.code or 500)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(sorted(error.valid_methods or ()))
    return response
