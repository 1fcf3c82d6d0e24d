"""What the Python peers share: one job, and a port of the system's choosing. Town is not imported."""

import asyncio
import json
import socket

import uvicorn

TERMS = ("request_id", "sku", "color", "quantity", "merchant_id", "currency")
ECHO_S = 0.3


async def work(text):
    """Quote an order at once. Echo anything else, slowly enough to be interrupted."""
    try:
        order = json.loads(text)
        total = order["quantity"] * order["unit_price_cents"]
    except (ValueError, LookupError, TypeError):
        await asyncio.sleep(ECHO_S)
        return text
    return json.dumps({term: order[term] for term in TERMS if term in order} | {"total_cents": total})


def serve(build_app):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app = build_app(url)
    print("listening on", url, flush=True)
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
