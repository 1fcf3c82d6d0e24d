"""Stopping a node without failing what it has begun."""

import logging
from typing import Any

import trio

from town.base.serving.origins import App
from town.service.settings import Settings
from town.service.traffic import Traffic

_POLL_S = 0.02

logger = logging.getLogger("town.server")


class Drain:
    """An ASGI wrapper that knows which requests are open."""

    def __init__(self, app: App, traffic: Traffic) -> None:
        self._app, self._traffic = app, traffic
        self._posts = 0

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        sockets = scope["type"] == "websocket"
        # A paid call settles after its task ends. Later requests are not waited for: they may never stop.
        posts = scope.get("method") == "POST" and not self._traffic.draining
        self._traffic.connections += sockets
        self._posts += posts
        try:
            await self._app(scope, receive, send)
        finally:
            self._traffic.connections -= sockets
            self._posts -= posts

    async def run(self, settings: Settings) -> None:
        """Turn /ready red and refuse new tasks, then wait for the running ones. The port stays open."""
        traffic = self._traffic
        traffic.ready = False
        timeout_s = settings.drain_timeout_s or settings.limits.timeout_s(None, authoring=True)
        logger.info("draining", extra={"tasks_running": traffic.tasks_running, "timeout_s": timeout_s})
        await trio.sleep(settings.drain_delay_s)
        traffic.draining = True
        with trio.move_on_after(timeout_s):
            while traffic.tasks_running or self._posts:  # noqa: ASYNC110 - once, at shutdown
                await trio.sleep(_POLL_S)
            return
        logger.warning("the drain ran out of time", extra={"tasks_running": traffic.tasks_running})
