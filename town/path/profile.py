"""A Path profile: what to send to an A2A agent, and what must hold."""

import re
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from protocol.records import Json
from town.base.http import BODY_BYTES_MAX
from town.base.json_values import map_scalars
from town.base.shapes import ShapeError
from town.evidence.expectations import Expectation

Check = Literal[
    "card_address",
    "card_versions",
    "card_stability",
    "request_isolation",
    "message_deduplication",
    "caller_disconnect",
    "cancellation",
    "calls_after_cancel",
    "bad_request_survival",
]
Seconds = Annotated[float, Meta(gt=0)]

NONCE = re.compile(r"\$nonce\b|\$\{nonce\}")


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    timeout_seconds: Seconds = 60.0
    """For the whole run."""
    max_response_bytes: Annotated[int, Meta(gt=0, le=64 << 20)] = BODY_BYTES_MAX
    grace_seconds: Seconds = 5.0
    """How long a check waits for a task, on top of five times what the first one took."""


class PathProfile(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A task for an A2A agent. `$nonce` in `request` and `expect` stands for a value that is new each run."""

    format: Literal[1] = 1
    name: str = ""
    """By default, the file's."""
    description: str = ""
    capability: str = ""
    """A word that the card of an agent fit for this task would hold."""
    request: str | Json | list[Any]
    send_as: Literal["text", "data"] = "text"
    expect: Expectation | None = None
    output: Literal["any", "one_text_part"] = "any"
    repeat: Literal["same", "valid", "skip"] = "same"
    """What the answer to a second copy of the request must be: the same, or only as expected too."""
    checks: list[Check] = []
    risks: list[Literal["message_deduplication"]] | UnsetType = UNSET
    """Checks of what A2A leaves optional, whose findings are listed and fail only under `--strict`."""
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.expect is None and not self.checks:
            raise ShapeError((), 'nothing is tested. Add "expect" or "checks".')
        if self.request == "":
            raise ShapeError(("request",), "it is empty. Write what the agent should be sent.")
        if self.send_as == "data" and not isinstance(self.request, dict):
            raise ShapeError(("send_as",), "a data part holds a mapping. Make the request one, or use text.")
        if len(set(self.checks)) < len(self.checks):
            raise ShapeError(("checks",), "a check is listed twice. Keep one.")
        if "request_isolation" in self.checks and with_nonce(self.request, "") == self.request:
            raise ShapeError(
                ("request",), "request_isolation tells requests apart by their nonces. Add $nonce."
            )


def with_nonce(value: Any, nonce: str) -> Any:
    return map_scalars(value, lambda item: NONCE.sub(nonce, item) if isinstance(item, str) else item)
