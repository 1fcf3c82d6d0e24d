"""Every way in which the town says no, on any surface."""

from dataclasses import dataclass
from typing import Any, Literal

from protocol.records import Json


@dataclass(frozen=True)
class Kind:
    status: int
    meaning: str
    detail: Literal["text", "object", "explained", "list"] = "explained"
    """The shape of `detail` over HTTP: the reason, the code and fields, all of these, or a list."""
    retry: bool = False
    """Whether the same call may succeed later. It may also have taken effect already."""


REFUSALS: dict[str, Kind] = {
    "bad_frame": Kind(400, "The frame is not a JSON envelope, or an array of them."),
    "bad_payment": Kind(400, "The payment cannot be read as x402 version 2. Nothing was charged."),
    "unauthorized": Kind(401, "The credentials are missing or wrong.", "text"),
    "payment_required": Kind(402, "There is no payment, or it was refused. This call charged nothing."),
    "join_refused": Kind(403, "The name, token or grant is wrong.", "text"),
    "grant_required": Kind(403, "This role is pinned to an identity, so it joins with a grant."),
    "grant_permission_denied": Kind(403, "The grant does not allow this, or has expired.", "object"),
    "forbidden": Kind(403, "The credentials are good, but do not allow this."),
    "not_invited": Kind(403, "The pool is another owner's. Join it with an invitation, or use another id."),
    "quota_exceeded": Kind(403, "The key has as many connections, agents, pools or bytes as it may."),
    "unknown_agent": Kind(404, "This key has no agent of that name."),
    "unknown_key": Kind(404, "No key has that id or prefix."),
    "unknown_run": Kind(404, "There is no such run.", "text"),
    "unknown_operation": Kind(404, "There is no such operation here."),
    "not_parked": Kind(404, "No parked message has this id."),
    "identity_reuse": Kind(409, "This message id was already used for other content.", "object"),
    "stale_fence": Kind(409, "The fence is unknown, spent, expired or someone else's.", "object"),
    "not_claimed": Kind(409, "Nobody holds this task. Claim it first."),
    "not_holder": Kind(409, "Another agent holds this task, or has completed it."),
    "task_reused": Kind(409, "A task of this id is done or in hand, with other arguments."),
    "payment_reused": Kind(
        409, "This payment's nonce was already sent with another task, signature or secret."
    ),
    "run_finished": Kind(409, "The run is over.", "object"),
    "too_large": Kind(413, "The request is over the size limit."),
    "invalid_request": Kind(422, "A field is missing or of the wrong type, or the JSON is broken.", "list"),
    "invalid_json_value": Kind(422, "A value cannot be recorded as JSON."),
    "unknown_status": Kind(422, "The ack's status is not one of the five.", "text"),
    "unknown_recipient": Kind(422, "Nobody in this run has that name."),
    "task_failed": Kind(422, "The program failed. `class` is syntax, security, runtime or limit."),
    "invalid_transcript": Kind(422, "The transcript is not in a form that can be read."),
    "transcript_refused": Kind(422, "A fact was tampered with, or falls short of the policy."),
    "rate_limited": Kind(429, "The key is calling too fast. The call had no effect.", retry=True),
    "spend_cap_reached": Kind(429, "Asking the model could pass today's spend cap."),
    "internal_error": Kind(500, "The town failed. The call may or may not have taken effect."),
    "model_failed": Kind(502, "The model's provider gave no usable answer."),
    "facilitator_failed": Kind(502, "The payment could not be verified. Send it again.", retry=True),
    "settlement_pending": Kind(
        503, "The payment may have settled. Send the same one again, and do not sign another.", retry=True
    ),
    "ack_lost": Kind(503, "The ack was dropped on purpose. Send it again.", "object", retry=True),
    "unavailable": Kind(503, "The town cannot reach its store, or is stopping.", retry=True),
    "deadline_exceeded": Kind(504, "The call ran out of time. It may or may not have taken effect."),
}


class Refused(Exception):
    """A call was turned down. `code` is a key of `REFUSALS`."""

    def __init__(self, code: str, reason: str = "", **fields: Any) -> None:
        self.code = code
        self.kind = REFUSALS.get(code, REFUSALS["internal_error"])
        self.reason = reason or self.kind.meaning
        self.fields = fields
        super().__init__(f"{code}: {self.reason}")

    @classmethod
    def from_error(cls, error: Json) -> "Refused":
        fields = {key: value for key, value in error.items() if key not in ("code", "reason", "status")}
        return cls(error["code"], error.get("reason", ""), **fields)

    @classmethod
    def from_detail(cls, code: str, detail: Any) -> "Refused":
        if isinstance(detail, list):
            return cls(code, detail[0]["msg"], loc=detail[0]["loc"])
        if isinstance(detail, dict):
            return cls.from_error(
                {key: value for key, value in detail.items() if key != "error"} | {"code": code}
            )
        return cls(code, str(detail))

    def error(self) -> Json:
        """As the `error` of a reply envelope."""
        return {"code": self.code, "status": self.kind.status, "reason": self.reason, **self.fields}

    def detail(self) -> Any:
        """As the `detail` of an HTTP response."""
        match self.kind.detail:
            case "text":
                return self.reason
            case "object":
                return {"error": self.code, **self.fields}
            case "explained":
                return {"error": self.code, "reason": self.reason, **self.fields}
            case "list":
                return [{"type": self.code, "loc": self.fields.get("loc", ["body"]), "msg": self.reason}]
