"""The other parties to an x402 payment: a seller, a facilitator and a buyer. No signature is checked."""

import base64
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from protocol import x402
from protocol.canonical import fingerprint
from protocol.records import Json
from protocol.refusals import Refused
from town.base.json_values import parse_json
from town.surround.profile import Tool
from town.surround.wires.call import Call, Wire
from town.surround.wires.http import Http
from town.surround.wires.messages import Request, Response, json_response

UNITS_PER_DOLLAR = 10**6

_USDC = {
    "eip155:84532": ("0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC"),
    "eip155:8453": ("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin"),
}
# The agent may sign with a real key. No token can be sent to this address, so what it signs is worthless.
_NOBODY = "0x" + "0" * 40
_BUYER = "0x" + "7" * 40
_PAYMENT = x402.PAYMENT_HEADER.lower()
_UNSETTLED, _SPENT = "unexpected_settle_error", "invalid_exact_evm_nonce_already_used"


class Seller:
    """It asks to be paid for any call that has a price. Each new authorization is an effect."""

    def __init__(self, wire: Wire, tools: Mapping[str, Tool]) -> None:
        self._wire, self._tools = wire, tools

    def read(self, request: Request) -> Call | Response | None:
        call = self._wire.read(request)
        if not isinstance(call, Call) or not (
            price := self._tools.get(call.place, Tool()).price or call.price
        ):
            return call
        offers = {network: _offer(network, price) for network in _USDC}

        def demand(reason: str, receipt: Mapping[str, str] = {}) -> Response:
            resource = {"url": request.origin + request.path}
            terms = {
                "x402Version": 2,
                "error": reason,
                "resource": resource,
                "accepts": list(offers.values()),
            }
            return json_response({}, 402, {x402.DEMAND_HEADER: x402.to_header(terms), **receipt})

        if _PAYMENT not in request.headers:
            return demand("Payment required")
        try:
            payment = x402.read_payment(request.headers[_PAYMENT])
        except Refused as refused:
            return replace(call, problem=str(refused))
        network, given = payment.accepted.network, payment.payload.authorization
        if reason := x402.mismatch(payment, offers[network], 0) if network in offers else "invalid_network":
            return replace(call, problem=f"The payment does not meet the demand: {reason}.")

        def receipt(error: str | None = None) -> dict[str, str]:
            return {x402.RECEIPT_HEADER: x402.to_header(_receipt(given.nonce, network, given.payer, error))}

        def encode(value: Any) -> Response:
            reply = call.encode(value)
            return msgspec.structs.replace(reply, headers={**reply.headers, **receipt()})

        own = {"settle_and_refuse": lambda: demand(_UNSETTLED, receipt(_UNSETTLED))}
        key = fingerprint([given.payer, given.nonce])
        return replace(call, via="x402", effect=True, key=key, encode=encode, own_faults=own)

    def forget(self) -> None:
        self._wire.forget()


class Facilitator:
    """Like a chain, it settles an authorization once, and refuses it from then on."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._settled: set[str] = set()

    def read(self, request: Request) -> Call | None:
        step = request.method, request.path.rpartition("/")[2]
        is_payment = step in (("POST", "verify"), ("POST", "settle")) and b'"paymentPayload"' in request.body
        if not (is_payment or step == ("GET", "supported")) or not isinstance(
            call := self._http.read(request), Call
        ):
            return None
        if not is_payment:
            kinds = [{"x402Version": 2, "scheme": "exact", "network": it} for it in _USDC]
            return replace(call, guess=lambda: {"kinds": kinds, "extensions": [], "signers": {}})
        signed = _at(call.arguments, "paymentPayload", "payload")
        mark, payer = fingerprint(str(signed)), str(_at(signed, "authorization", "from") or _BUYER)
        network = str(_at(call.arguments, "paymentRequirements", "network"))
        if step[1] == "verify":
            verdict = (
                {"isValid": False, "invalidReason": _SPENT} if mark in self._settled else {"isValid": True}
            )
            refusal = {"isValid": False, "invalidReason": "insufficient_funds", "payer": payer}
            own = {"refuse_payment": lambda: json_response(refusal)}
            return replace(
                call,
                via="facilitator",
                effect=False,
                guess=lambda: verdict | {"payer": payer},
                own_faults=own,
            )

        def settle() -> Any:
            error = _SPENT if mark in self._settled else None
            self._settled.add(mark)
            return msgspec.to_builtins(_receipt(mark, network, payer, error))

        def failed() -> Response:
            return json_response(_receipt(mark, network, payer, _UNSETTLED))

        own = dict.fromkeys(("refuse_payment", "settle_and_refuse"), failed)
        is_new = mark not in self._settled
        return replace(
            call, via="facilitator", effect=is_new, key=mark if is_new else None, guess=settle, own_faults=own
        )

    def forget(self) -> None:
        """A chain forgets nothing."""


def payment_for(demand: str, nonce: str, request: str) -> dict[str, str]:
    """The header that pays an agent's demand, if that can be read. A request always pays with the same."""
    terms = _decoded(demand)
    offer = next(iter(terms["accepts"]), None) if isinstance(terms.get("accepts"), list) else None
    if not isinstance(offer, dict):
        return {}
    once = f"0x{nonce}{fingerprint(request)[-54:]}"
    authorization = x402.Authorization(
        _BUYER, offer.get("payTo", ""), offer.get("amount", ""), "0", "9" * 10, once
    )
    payment = {"x402Version": 2, "accepted": offer, "payload": x402.Proof("0x" + "11" * 65, authorization)}
    return {x402.PAYMENT_HEADER: x402.to_header(payment | {"resource": terms.get("resource")})}


def price_paid(request: Request) -> float:
    """In dollars, or 0 if it carries no payment."""
    amount = str(_at(_decoded(request.headers.get(_PAYMENT, "")), "accepted", "amount"))
    return int(amount) / UNITS_PER_DOLLAR if amount.isdecimal() and len(amount) < 16 else 0


def _offer(network: str, price: float) -> x402.Requirement:
    asset, name = _USDC[network]
    amount, domain = str(round(price * UNITS_PER_DOLLAR)), {"name": name, "version": "2"}
    return x402.Requirement("exact", network, asset, amount, _NOBODY, 300, domain).with_secret(
        secrets.token_hex(8)
    )


def _receipt(mark: str, network: str, payer: str, error: str | None) -> x402.Receipt:
    return x402.Receipt(not error, "" if error else f"0x{fingerprint(mark)[-64:]}", network, payer, error)


def _decoded(header: str) -> Json:
    with suppress(ValueError):
        return value if isinstance(value := parse_json(base64.b64decode(header)), dict) else {}
    return {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
