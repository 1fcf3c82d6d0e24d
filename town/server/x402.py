"""The paid surface: one route, where a payment stands in for a key."""

import secrets
from contextlib import suppress

from quart import Blueprint, Response, request
from werkzeug.exceptions import RequestEntityTooLarge

from protocol import x402
from protocol.envelopes import Call, encode
from protocol.operations.tasks import RUN_TASK
from protocol.refusals import Refused
from town.server.rest import json_response, refusal_response
from town.service.payments.till import Sale, Till


def x402_routes(till: Till, public_url: str | None) -> Blueprint:
    routes = Blueprint("x402", __name__)

    @routes.post(x402.PATH)
    async def run_task() -> Response:
        try:
            payment = _payment(till)
            task = RUN_TASK.read(Call.carrying(0, RUN_TASK.name, await _read_body()))
        except Refused as refusal:
            sale = Sale(refusal)
        else:
            sale = await till.sell(payment, task)
        answer = sale.answer
        response = refusal_response(answer) if isinstance(answer, Refused) else json_response(answer)
        if isinstance(answer, Refused) and answer.code == "payment_required":
            _add_demand(response, answer, till, (public_url or request.host_url).rstrip("/"))
        if sale.receipt is not None:
            response.headers[x402.RECEIPT_HEADER] = x402.to_header(sale.receipt)
        response.headers["Cache-Control"] = "no-store"
        return response

    return routes


async def _read_body() -> bytes:
    with suppress(RequestEntityTooLarge):
        if (request.content_length or 0) <= RUN_TASK.request_bytes_max:
            body: bytes = await request.body
            if len(body) <= RUN_TASK.request_bytes_max:
                return body
    raise RUN_TASK.too_large()


def _payment(till: Till) -> x402.Payment:
    if (header := request.headers.get(x402.PAYMENT_HEADER)) is not None:
        return x402.read_payment(header)
    if x402.VERSION_1_HEADER in request.headers:
        reason = f"{x402.VERSION_1_HEADER} is x402 version 1. Send version 2, in {x402.PAYMENT_HEADER}."
        raise Refused("bad_payment", reason)
    price = f"{till.terms.price} in USDC on {till.terms.network.name}"
    raise Refused("payment_required", f"A task costs {price}. Send a payment in {x402.PAYMENT_HEADER}.")


def _add_demand(response: Response, refusal: Refused, till: Till, url: str) -> None:
    """Clients read the header. The body repeats it, for a person with curl."""
    demand = {
        "x402Version": 2,
        "error": refusal.fields.get("objection", refusal.reason),
        "resource": {"url": url + x402.PATH, "description": "Run a task.", "mimeType": "application/json"},
        "accepts": [till.requirement.with_secret(secrets.token_hex(16))],
    }
    response.headers[x402.DEMAND_HEADER] = x402.to_header(demand)
    response.set_data(encode({"detail": refusal.detail(), **demand}))
