"""The web app over a dispatcher. The daemon and the Track's runner both serve it."""

from collections.abc import Callable
from typing import Any

from quart import Response
from quart.routing import QuartRule
from quart_trio import QuartTrio

from actors import FRAME_BYTES_MAX
from protocol.openapi import openapi
from town.server.rest import json_response, rest_routes
from town.server.websocket import websocket_routes
from town.service.connection import HEARTBEAT_S
from town.service.dispatcher import Dispatcher
from town.version import __version__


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
    app.register_blueprint(rest_routes(dispatcher))
    app.register_blueprint(websocket_routes(dispatcher, heartbeat_s))

    @app.get("/health")
    async def health() -> Response:
        return json_response({"ok": True})

    @app.get("/openapi.json")
    async def description() -> Response:
        return json_response(openapi(dispatcher.operations.values(), __version__, paid=paid))

    return app
