"""What a node asks of a payer's scope."""

from dataclasses import replace

from msgspec import Struct

from protocol.operations import Operation
from protocol.tasks import TIMEOUT_S_MAX, TaskResult
from protocol.x402 import Requirement
from town.coordinator.internal import internal
from town.coordinator.payments.facts import Ending, Purchase

LEASE_S = 5.0


class Take(Struct, frozen=True):
    nonce: str
    digest: str
    verified: Requirement | None = None
    """What a facilitator has just found that the payment meets. Without it, no task may start."""


class Hold(Struct, frozen=True):
    nonce: str
    fence: str


class KeepResult(Hold, frozen=True):
    result: TaskResult


class Doubt(Hold, frozen=True):
    transaction: str


class End(Hold, frozen=True):
    ending: Ending


TAKE: Operation[Take, Purchase | None] = replace(
    internal(
        "take",
        "Wait until nobody serves a payment. Give it, ended or held by the caller, or nothing if unverified.",
        Take,
        Purchase | None,
    ),
    deadline_s=2 * TIMEOUT_S_MAX,
)
RENEW: Operation[Hold, None] = internal("renew", "Go on serving it.", Hold, None)
GIVE_UP: Operation[Hold, None] = internal("give_up", "Leave it as if it had never been sent.", Hold, None)
KEEP_RESULT: Operation[KeepResult, None] = internal(
    "keep_result", "Store the result, and get leave to settle.", KeepResult, None
)
DOUBT: Operation[Doubt, None] = internal("doubt", "Leave its settlement to a retry.", Doubt, None)
END: Operation[End, None] = internal("end", "Fix the answer that it gets from now on.", End, None)
