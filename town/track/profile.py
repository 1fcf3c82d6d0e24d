"""A Track profile: who takes part, the request, what the response must satisfy, and the faults."""

import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from protocol.mailbox import ATTEMPTS_MAX, LEASE_S_MAX, Name
from protocol.records import Json
from town.base.shapes import ShapeError
from town.base.text import unknown
from town.evidence.expectations import Expectation

Role = Literal["buyer", "seller"]
NamedFault = Literal[
    "none",
    "crash_after_claim",
    "drop_wakeup",
    "duplicate_delivery",
    "lost_ack",
    "context_truncation",
    "tool_error",
]

_QUOTE_FIELDS = ("sku", "quantity", "unit_price_cents")
# NANDA Town's profiles always hold these, so a profile that uses no more has the same fingerprint here.
_ALWAYS_RECORDED = (
    "name",
    "task",
    "roles",
    "capabilities",
    "fault",
    "lease_seconds",
    "evaluator",
    "runtimes",
)


class BoundaryFault(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What happens at a participant's nth claim, send or ack.

    `kill` and `disconnect` strike before the call takes effect. `kill_after` and `lose_reply` strike once
    it has, before the answer goes out. A claim counts only if it gives work, so it is always struck after.
    """

    action: Literal["kill", "kill_after", "disconnect", "lose_reply"]
    at: Literal["claim", "send", "ack"]
    nth: Annotated[int, Meta(ge=1)] = 1
    participant: str | None = None
    """The seller, unless named."""


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Name
    body: Json


class Response(Expectation, frozen=True, kw_only=True):
    kind: Name
    example: Json | None = None
    """What the stock seller answers."""


class TrackProfile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    description: str = ""
    task: Json = {}
    """Shown to both participants. A task of kind `quote` needs no `request` or `response`."""
    request: Request | None = None
    response: Response | None = None
    roles: dict[str, Role] = msgspec.field(default_factory=lambda: {"buyer": "buyer", "seller": "seller"})
    """The role of each participant, by name. The buyer asks and the seller answers."""
    capabilities: dict[str, list[str]] = {}
    fault: NamedFault = "none"
    faults: list[NamedFault | BoundaryFault] = []
    lease_seconds: Annotated[float, Meta(gt=0, le=LEASE_S_MAX)] = 5.0
    attempts_max: Annotated[int, Meta(ge=1)] = ATTEMPTS_MAX
    evaluator: Literal["stage-evaluator"] = "stage-evaluator"
    runtimes: dict[str, Literal["scripted", "llm"]] = {}

    def __post_init__(self) -> None:
        if sorted(self.roles.values()) != ["buyer", "seller"]:
            raise ShapeError(
                ("roles",), "name one participant with the role buyer and one with the role seller."
            )
        for name in self.roles:
            if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name):
                raise ShapeError(("roles", name), "a name is up to 64 letters, digits, - and _.")
        self._check_names()
        self._check_exchange()

    def _check_names(self) -> None:
        mentions: list[tuple[tuple[str | int, ...], str]] = [
            *((("capabilities", name), name) for name in self.capabilities),
            *((("runtimes", name), name) for name in self.runtimes),
            *(
                (("faults", index, "participant"), fault.participant)
                for index, fault in enumerate(self.faults)
                if isinstance(fault, BoundaryFault) and fault.participant is not None
            ),
        ]
        for path, name in mentions:
            if name not in self.roles:
                raise ShapeError(path, unknown("participant", name, self.roles))

    def _check_exchange(self) -> None:
        if (self.request is None) != (self.response is None):
            raise ShapeError((), 'give both "request" and "response", or neither with a task of kind quote.')
        if self.request is not None and self.response is not None:
            if self.request.kind == self.response.kind:
                raise ShapeError(("response", "kind"), "the response needs another kind than the request.")
        elif self.task.get("kind") != "quote":
            raise ShapeError((), 'add "request" (kind, body) and "response" (kind, fields).')
        elif absent := [key for key in (*_QUOTE_FIELDS, "expected_total_cents") if key not in self.task]:
            raise ShapeError(("task",), f'"{absent[0]}" is missing from this quote task. Add it.')

    def player(self, role: Role) -> str:
        return next(name for name, played in self.roles.items() if played == role)

    @property
    def asked(self) -> Request:
        return self.request or Request("quote_request", {key: self.task[key] for key in _QUOTE_FIELDS})

    @property
    def wanted(self) -> Response:
        if self.response is not None:
            return self.response
        return Response(kind="quote_response", fields={"total_cents": self.task["expected_total_cents"]})

    @property
    def named_faults(self) -> list[str]:
        names = [fault for fault in (self.fault, *self.faults) if isinstance(fault, str) and fault != "none"]
        return list(dict.fromkeys(names))

    @property
    def boundary_faults(self) -> list[BoundaryFault]:
        """Each with its participant filled in."""
        return [
            msgspec.structs.replace(fault, participant=fault.participant or self.player("seller"))
            for fault in self.faults
            if isinstance(fault, BoundaryFault)
        ]

    def record(self) -> Json:
        """As `profile.json` holds it."""
        given: Json = msgspec.to_builtins(msgspec.structs.replace(self, description=""))
        return {key: getattr(self, key) for key in _ALWAYS_RECORDED} | given
