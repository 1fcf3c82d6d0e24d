"""`town ui --web`: the same app in a browser, one process for each tab."""

import hmac
import secrets
import signal
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote, urlsplit

import trio
from quart import Response, abort, websocket
from quart_trio import QuartTrio

from town.base.errors import InputError
from town.base.serving.hosting import listen, serve_app
from town.base.urls import is_loopback
from town.ui.kiosk import Kiosk
from town.ui.relay import relay

_BROWSER = files("town.ui") / "browser"
_ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "screen.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# A viewer shows what agents wrote, so it gets an origin of its own and no way back to the app.
_VIEWER_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts"}
_LOCKED = "This town can run commands. Open the whole address that `town ui --web` printed.\n"


class Site:
    def __init__(self, rules: Kiosk | None, visitors_max: int) -> None:
        self.rules = rules
        # In the path, since a cookie would also be sent to every other port on this machine.
        self.secret = "" if rules else secrets.token_urlsafe(24)
        self._seats = trio.Semaphore(visitors_max)
        self._viewers: dict[str, Path] = {}

    def app(self) -> QuartTrio:
        app = QuartTrio("town.ui", static_folder=None)
        for door in ("/", "/<secret>/"):
            app.add_url_rule(door, view_func=self._page)
            app.add_websocket(f"{door}terminal", view_func=self._visit)
        app.add_url_rule("/assets/<name>", view_func=self._asset)
        app.add_url_rule("/viewer/<key>", view_func=self._viewer)
        return app

    def _opens_with(self, secret: str) -> bool:
        return hmac.compare_digest(secret.encode(), self.secret.encode())

    async def _page(self, secret: str = "") -> Response:
        if not self._opens_with(secret):
            return Response(_LOCKED, 403, _HEADERS, "text/plain")
        return Response((_BROWSER / "page.html").read_bytes(), 200, _HEADERS, "text/html")

    async def _asset(self, name: str) -> Response:
        kind = _ASSETS.get(name) or abort(404)
        return Response((_BROWSER / name).read_bytes(), 200, _HEADERS, kind)

    async def _viewer(self, key: str) -> Response:
        try:
            page = await trio.Path(self._viewers[key]).read_bytes()
        except (KeyError, OSError):
            return Response("That visit has ended, and its pages with it.\n", 404, _HEADERS, "text/plain")
        return Response(page, 200, _HEADERS | _VIEWER_HEADERS, "text/html")

    async def _visit(self, secret: str = "") -> None:
        if not self._opens_with(secret):
            abort(403)
        await websocket.accept()
        if not self._seats.value:
            await websocket.send_json(["end", "The town is full. Try again in a few minutes."])
            return
        async with self._seats:
            with ExitStack() as at_the_end:
                await relay(websocket, self.rules, partial(self._publish, at_the_end))

    def _publish(self, at_the_end: ExitStack, file_url: str) -> str:
        key = secrets.token_urlsafe(24)
        self._viewers[key] = Path(unquote(urlsplit(file_url).path))
        at_the_end.callback(self._viewers.pop, key)
        return f"/viewer/{key}"


async def serve_site(
    site: Site, host: str, port: int, hosts: Collection[str], say: Callable[[str], object]
) -> None:
    """Serve until SIGINT or SIGTERM. Raises `InputError`."""
    if not (site.rules or is_loopback(host)):
        raise InputError(
            f"--host {host} would carry a shell across the network in the clear. "
            "Add --kiosk, or keep to loopback and reach it with ssh -L."
        )
    listener = listen(host, port)
    with listener.socket, trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        say(f"listening on {listener.url}")
        if site.secret:
            say(f"Open {listener.url}/{site.secret}/\nWhoever has that address can run commands as you.")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(serve_app, site.app(), listener, hosts=hosts))
            await anext(signals)
            nursery.cancel_scope.cancel()
