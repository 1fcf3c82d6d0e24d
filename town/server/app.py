"""The web app over a dispatcher. The daemon and the Track's runner both serve it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from quart import Response
from quart.routing import QuartRule
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException

from actors import FRAME_BYTES_MAX
from protocol.openapi import openapi
from town.server.rest import error_response, json_response, serve_call
from town.server.websocket import serve_websocket
from town.service.connection import HEARTBEAT_S
from town.service.dispatcher import Dispatcher
from town.version import __version__

ROUTE = "town.route"
"""The key, in a request's ASGI scope, of the pattern that its path matched."""

_Handler = Callable[[dict[str, str], Any, Any, Any], Awaitable[None]]


class _Rule(QuartRule):
    """Werkzeug compiles two URL builders for each route. Town uses none, and builds an app for each trial."""

    def _compile_builder(self, append_unknown: bool = True) -> Callable[..., tuple[str, str]]:
        def build(rule: QuartRule, **values: Any) -> tuple[str, str]:
            return QuartRule._compile_builder(rule, append_unknown)(rule, **values)

        return build


def build_app(dispatcher: Dispatcher, heartbeat_s: float = HEARTBEAT_S, *, paid: bool = False) -> QuartTrio:
    """`paid` says that the caller adds the x402 route, which is no row of the dispatcher."""
    app = QuartTrio("town", static_folder=None)
    app.url_rule_class = _Rule
    app.config["MAX_CONTENT_LENGTH"] = FRAME_BYTES_MAX
    app.register_error_handler(HTTPException, error_response)
    direct: dict[str, _Handler] = {"websocket": partial(serve_websocket, dispatcher, heartbeat_s)}
    for rule in ("/ws", "/runs/<run_id>/ws"):
        app.add_websocket(rule, "websocket")
    for name, operation in dispatcher.operations.items():
        if (route := operation.route) is not None:
            endpoint = f"operation {name}"
            rule = route.path.replace("{", "<").replace("}", ">")
            app.add_url_rule(rule, endpoint, methods=[route.method], provide_automatic_options=True)
            direct[endpoint] = partial(serve_call, dispatcher, operation)
    _serve_ahead_of_quart(app, direct)

    @app.get("/health")
    async def health() -> Response:
        return json_response({"ok": True})

    @app.get("/openapi.json")
    async def description() -> Response:
        return json_response(openapi(dispatcher.operations.values(), __version__, paid=paid))

    return app


def _serve_ahead_of_quart(app: QuartTrio, direct: dict[str, _Handler]) -> None:
    """These endpoints share Quart's table of routes, so it still answers a wrong path or method."""
    quart, match = app.asgi_app, app.url_map.bind("").match

    async def route(scope: Any, receive: Any, send: Any) -> None:
        handler, method = None, scope.get("method", "GET")
        if scope["type"] != "lifespan" and method != "OPTIONS":
            with suppress(HTTPException):
                rule, path = match(scope["path"], method, True, websocket=scope["type"] == "websocket")
                handler, scope[ROUTE] = direct.get(rule.endpoint), rule.rule
        await (handler(dict(path), scope, receive, send) if handler else quart(scope, receive, send))

    app.asgi_app = route  # type: ignore[method-assign]
