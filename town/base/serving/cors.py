"""Letting in pages from the origins that an operator names. Browsers are told to send no cookies."""

from collections.abc import Collection
from typing import Any

from town.base.serving.origins import App

_PREFLIGHT = [
    (b"access-control-allow-methods", b"GET, POST, DELETE"),
    (b"access-control-allow-headers", b"Authorization, Content-Type, X-Town-Session, X-Town-Admin"),
    # x402's clients send both of these.
    (b"access-control-allow-headers", b"Payment-Signature, Access-Control-Expose-Headers"),
    (b"access-control-max-age", b"600"),
]


def allow_origins(guarded: App, origins: Collection[str]) -> App:
    """To `guarded`, a request from one of these origins looks as if no page had sent it."""
    allowed = {origin.lower().rstrip("/").encode() for origin in origins}

    async def app(scope: Any, receive: Any, send: Any) -> None:
        origin = dict(scope.get("headers", ())).get(b"origin", b"")
        if origin.lower() not in allowed:
            await guarded(scope, receive, send)
            return
        consent = [
            (b"access-control-allow-origin", origin),
            (
                b"access-control-expose-headers",
                b"X-Town-Error, Retry-After, Payment-Required, Payment-Response",
            ),
            (b"vary", b"Origin"),
        ]

        async def send_with_consent(event: Any) -> None:
            if event["type"] == "http.response.start":
                event = event | {"headers": [*event["headers"], *consent]}
            await send(event)

        if scope.get("method") == "OPTIONS":
            await send_with_consent({"type": "http.response.start", "status": 204, "headers": _PREFLIGHT})
            await send({"type": "http.response.body"})
        else:
            headers = [header for header in scope["headers"] if header[0] != b"origin"]
            await guarded(scope | {"headers": headers}, receive, send_with_consent)

    return app
