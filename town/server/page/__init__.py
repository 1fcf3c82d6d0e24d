"""The daemon's page at `/`. It loads nothing from anywhere else."""

from importlib.resources import files

from quart import Blueprint, Response, abort, render_template_string, request

from protocol.refusals import Refused
from town.base.urls import is_loopback
from town.server.page.guests import BYTES_MAX, TIMEOUT_S, Guests
from town.server.page.snippets import snippets
from town.server.rest import json_response, refusal_response
from town.service.assembly import Services
from town.service.settings import Settings
from town.version import __version__

_ASSETS = {"page.css": "text/css", "page.js": "text/javascript"}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via")
_POLICY = (
    "default-src 'none'; connect-src 'self'; style-src 'self'; script-src 'self'; img-src data:; "
    "form-action 'none'; frame-ancestors 'none'"
)


def page_routes(services: Services) -> Blueprint:
    routes, settings = Blueprint("page", __name__), services.settings
    guests = Guests(services.engine.shop.sandbox) if services.engine else None

    @routes.get("/")
    async def page() -> Response:
        url = (settings.public_url or request.host_url).rstrip("/")
        html = await render_template_string(
            _read("page.html"),
            url=url,
            version=__version__,
            guest_s=TIMEOUT_S if guests and _is_local(settings) else None,
            snippets=snippets(url, settings),
        )
        return Response(html, 200, {"Content-Security-Policy": _POLICY}, "text/html")

    @routes.get("/page/<name>")
    async def asset(name: str) -> Response:
        kind = _ASSETS.get(name) or abort(404)
        return Response(_read(name), mimetype=kind)

    @routes.post("/page/try")
    async def try_task() -> Response:
        try:
            if guests is None or not _is_local(settings):
                raise Refused("unauthorized", "From another machine, a task needs an API key.")
            if not 0 < (request.content_length or 0) <= BYTES_MAX:
                reason = f"A task with no key must state its length, of at most {BYTES_MAX:,} bytes."
                raise Refused("too_large", reason, limit_bytes=BYTES_MAX)
            return json_response(await guests.run(await request.body))
        except Refused as refusal:
            return refusal_response(refusal)

    return routes


def _is_local(settings: Settings) -> bool:
    """Whether nothing suggests that the request could have come from another machine.

    A proxy can hide every sign, so this must guard nothing private.
    """
    exposed = settings.allowed_hosts or settings.public_url or settings.metrics_token
    # An nginx that is given only proxy_pass adds no header, but long spoke HTTP/1.0.
    proxied = request.http_version == "1.0" or any(name in request.headers for name in _PROXY_HEADERS)
    return is_loopback(settings.host) and not (exposed or proxied)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
