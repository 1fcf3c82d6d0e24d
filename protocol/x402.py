"""x402 version 2, as far as Town speaks it: the `exact` scheme, paid by an EIP-3009 authorization."""

import base64
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.envelopes import encode
from protocol.refusals import Refused

PATH = "/x402/tasks/run"
DEMAND_HEADER = "PAYMENT-REQUIRED"
PAYMENT_HEADER = "PAYMENT-SIGNATURE"
RECEIPT_HEADER = "PAYMENT-RESPONSE"
VERSION_1_HEADER = "X-PAYMENT"
HEADER_BYTES_MAX = 12_000

Address = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
_Word = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{64}\Z")]
_Bytes = Annotated[str, Meta(pattern=r"^0x([0-9a-fA-F]{2})+\Z")]
_Number = Annotated[str, Meta(pattern=r"^[0-9]{1,78}\Z")]


class _Shape(Struct, frozen=True, rename="camel"):
    """Unknown fields are dropped, so a facilitator is never shown one that Town has not read."""


class Echo(_Shape, frozen=True):
    retry_secret: Annotated[str, Meta(min_length=16)]
    """Random in each demand. Settling publishes the rest of a payment, so only this marks out the buyer."""


class Offer(_Shape, frozen=True):
    """What Town reads of the requirement that a payment repeats."""

    scheme: str
    network: str
    asset: str
    extra: Echo


class Requirement(_Shape, frozen=True):
    scheme: str
    network: str
    asset: str
    amount: str
    """In the asset's smallest unit."""
    pay_to: str
    max_timeout_seconds: int
    extra: dict[str, str]
    """The `name` and `version` of the asset's EIP-712 domain."""

    def with_secret(self, secret: str) -> "Requirement":
        return msgspec.structs.replace(self, extra=self.extra | msgspec.to_builtins(Echo(secret)))


class Authorization(_Shape, frozen=True):
    payer: Address = msgspec.field(name="from")
    to: Address
    value: _Number
    valid_after: _Number
    valid_before: _Number
    nonce: _Word


class Proof(_Shape, frozen=True):
    signature: _Bytes
    authorization: Authorization


class Payment(_Shape, frozen=True):
    x402_version: Literal[2]
    accepted: Offer
    payload: Proof


class Verdict(_Shape, frozen=True):
    is_valid: bool
    invalid_reason: str | None = None


class Receipt(_Shape, frozen=True, omit_defaults=True):
    success: bool
    transaction: str | None
    network: str | None = None
    payer: str | None = None
    error_reason: str | None = None


def to_header(value: object) -> str:
    return base64.b64encode(encode(value)).decode()


def read_payment(header: str) -> Payment:
    """Raises `Refused`, with a reason that quotes nothing of the signature."""
    if len(header) > HEADER_BYTES_MAX:
        raise Refused("bad_payment", f"{PAYMENT_HEADER} is over the limit of {HEADER_BYTES_MAX:,} bytes.")
    try:
        return msgspec.json.decode(base64.b64decode(header.strip(), validate=True), type=Payment)
    except msgspec.ValidationError as error:
        problem = f"is not an x402 version 2 payment by EIP-3009 authorization: {error}"
        if "`$.accepted" in problem:
            problem += f". Copy `accepted` whole from {DEMAND_HEADER}"
    except (ValueError, RecursionError):
        problem = "is not base64 of JSON"
    raise Refused("bad_payment", f"{PAYMENT_HEADER} {problem}.")


def mismatch(payment: Payment, required: Requirement, usable_until: float) -> str | None:
    """x402's word for why this payment cannot meet the requirement, as far as shows without the chain."""
    offer, given = payment.accepted, payment.payload.authorization
    faults = {
        "unsupported_scheme": offer.scheme != required.scheme,
        "invalid_network": offer.network != required.network,
        "invalid_payment_requirements": offer.asset.lower() != required.asset.lower(),
        "invalid_exact_evm_payload_recipient_mismatch": given.to.lower() != required.pay_to.lower(),
        "invalid_exact_evm_payload_authorization_value_mismatch": int(given.value) != int(required.amount),
        "invalid_exact_evm_payload_authorization_valid_before": int(given.valid_before) < usable_until,
    }
    return next((reason for reason, found in faults.items() if found), None)
