"""What the tools and the model share as web apps."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from actors import FRAME_BYTES_MAX
from protocol.records import Json
from town.base.json_values import JsonError, parse_json
from town.base.serving.hosting import HANG_UP
from town.base.serving.origins import App
from town.base.text import excerpt
from town.surround.backstage import Backstage, Declined, Dropped

# OpenAI's clients read the first, which keeps a trial short.
_RETRY_SOON = {"retry-after-ms": "20", "retry-after": "1"}


def web_app(backstage: Backstage, routes: Sequence[Route], served: str) -> App:
    """`served` tells the author of a call to no route what there is."""

    async def decline(_request: Request, error: Any) -> Response:
        headers = _RETRY_SOON if error.status >= 429 else None
        return JSONResponse({"error": {"message": str(error), "code": error.status}}, error.status, headers)

    async def no_route(request: Request, _error: Exception) -> Response:
        problem = f"{request.method} {excerpt(request.url.path)} is not served. Use {served}."
        return await decline(request, backstage.stray(404, problem))

    async def crash(request: Request, error: Exception) -> Response:
        return await decline(request, backstage.crashed(error))

    async def drop(request: Request, _error: Exception) -> Response:
        hang_up(request.scope)
        return Response()

    handlers: dict[Any, Callable[..., Any]] = {
        Declined: decline,
        Dropped: drop,
        ClientDisconnect: drop,
        404: no_route,
        405: no_route,
        500: crash,
    }
    return Starlette(routes=routes, exception_handlers=handlers, max_body_size=FRAME_BYTES_MAX)


def hang_up(scope: Any) -> None:
    scope["state"][HANG_UP]()


def json_body(backstage: Backstage, body: bytes) -> Json:
    """Raises `Declined`."""
    try:
        value = parse_json(body)
    except JsonError as error:
        raise backstage.stray(400, f"the body {error}. Send a JSON object.") from None
    if not isinstance(value, dict):
        raise backstage.stray(400, "the body is not a JSON object.")
    return value
