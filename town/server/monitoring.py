"""What machines ask a node: /ready and /metrics. Each request can also be logged."""

import logging
import math
from contextlib import suppress
from time import monotonic
from typing import Any

import trio
from prometheus_client.exposition import choose_encoder
from quart import Blueprint, Response, request

from protocol.operations.admin import STATUS
from protocol.refusals import Refused
from protocol.status import StatusQuery
from town.base.serving.origins import App
from town.coordinator.stores import Store, StoreError
from town.server.app import ROUTE
from town.server.bearer import bearer_in
from town.server.metrics import registry_of
from town.server.rest import json_response, refusal_response
from town.service.assembly import Services, admin_token
from town.service.dispatcher import Caller

STORE_PATIENCE_S = 2.0
_TRUSTED_FOR_S = 0.25

logger = logging.getLogger("town.requests")


class _StoreProbe:
    """Anyone may ask, so callers share one write."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._asking = trio.Lock()
        self._up, self._good_until = False, -math.inf

    async def is_up(self) -> bool:
        async with self._asking:
            if trio.current_time() >= self._good_until:
                up = False
                with trio.move_on_after(STORE_PATIENCE_S), suppress(StoreError):
                    await self._store.probe()
                    up = True
                self._up, self._good_until = up, trio.current_time() + _TRUSTED_FOR_S
            return self._up


def monitoring_routes(services: Services) -> Blueprint:
    routes = Blueprint("monitoring", __name__)
    settings, traffic = services.settings, services.inspector.traffic
    probe, registry = _StoreProbe(services.scopes.store), registry_of(services)
    # These need no store, so a scrape with one still works during an outage.
    tokens = [settings.admin_token or admin_token(), settings.metrics_token]

    @routes.get("/ready")
    async def ready() -> Response:
        checks = {"store": await probe.is_up(), "accepting": traffic.ready}
        good = all(checks.values())
        return json_response({"ready": good, "checks": checks}, 200 if good else 503)

    @routes.get("/metrics")
    async def metrics() -> Response:
        bearer = bearer_in(request.headers)
        # Also on loopback, where a proxy can make any stranger look local.
        if not any(map(Caller(admin_token=bearer).shows, tokens)):
            try:
                await services.dispatcher.call(Caller(bearer=bearer), STATUS, StatusQuery(1))
            except Refused as refusal:
                return refusal_response(refusal)
        render, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(render(registry), content_type=content_type)

    return routes


def with_request_log(app: App) -> App:
    """The route's pattern stands for the path, which may hold a pool's id or a key."""

    async def logged(scope: Any, receive: Any, send: Any) -> None:
        since_s = monotonic()

        async def log_and_send(event: Any) -> None:
            if event["type"] == "http.response.start":
                fields = {
                    "method": scope["method"],
                    "route": scope.get(ROUTE),
                    "status": event["status"],
                    "code": dict(event["headers"]).get(b"x-town-error", b"").decode() or None,
                    "ms": round((monotonic() - since_s) * 1000, 1),
                }
                logger.debug("request", extra=fields)
            await send(event)

        await app(scope, receive, log_and_send)

    return logged if logger.isEnabledFor(logging.DEBUG) else app
