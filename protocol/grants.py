"""Run grants: a long-lived controller key lends one disposable session key some permissions in one run.

The controller key stays with its owner. The agent gets the grant and the session key in `TOWN_GRANT`,
and proves at join that it holds that key.
"""

import json
from collections.abc import Iterable
from typing import Literal, Self

import msgspec
from msgspec import Struct

from protocol.records import Json
from protocol.signing import Signer, agent_id, verify

PERMISSIONS = ("ack", "claim", "join", "send")
GRANT_LIFETIME_S = 3600.0
# The issuer's clock may run this far ahead of the town's.
CLOCK_SKEW_S = 60.0

Reason = Literal[
    "malformed_grant",
    "no_identity_pinned",
    "bad_grant_signature",
    "other_identity",
    "other_run",
    "not_yet_valid",
    "expired",
    "bad_session_proof",
    "permission_denied",
]


class GrantRefused(Exception):
    """`reason` names the rule that was broken. The text explains it, and quotes nothing secret."""

    def __init__(self, reason: Reason, explanation: str) -> None:
        super().__init__(f"{reason}: {explanation}")
        self.reason = reason


class PinnedIdentity(Struct, frozen=True):
    """Who must play a role. It is fixed when the run is created."""

    agent_id: str
    controller_public: str

    def __post_init__(self) -> None:
        if self.agent_id != agent_id(self.controller_public):
            raise ValueError("agent_id is not the identifier of controller_public")

    @classmethod
    def of(cls, controller: Signer) -> Self:
        return cls(controller.agent_id, controller.public_hex)


class Grant(Struct, frozen=True):
    """What a controller signs."""

    agent_id: str
    run_id: str
    session_public: str
    permissions: list[str]
    issued_at: float
    expires_at: float


class Credentials(Struct, frozen=True):
    """The value of `TOWN_GRANT`. `grant` stays as it was signed, since `5` and `5.0` sign differently."""

    grant: Json
    grant_signature: str
    session_private: str

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Raises `GrantRefused`."""
        try:
            credentials = msgspec.json.decode(text, type=cls)
            Signer.from_hex(credentials.session_private)
        except ValueError:
            raise GrantRefused("malformed_grant", "TOWN_GRANT is not a grant with its session key") from None
        return credentials

    def to_text(self) -> str:
        return json.dumps(msgspec.structs.asdict(self))

    def join_body(self, run_id: str, name: str) -> Json:
        """The request that joins as `name`. It proves the session key without showing it."""
        proof = Signer.from_hex(self.session_private).sign(_join_claim(run_id, name))
        return {
            "name": name,
            "grant": self.grant,
            "grant_signature": self.grant_signature,
            "session_proof": proof,
        }

    def __repr__(self) -> str:
        return f"Credentials(grant={self.grant!r})"


def issue_grant(
    controller: Signer,
    run_id: str,
    *,
    now: float,
    permissions: Iterable[str] = PERMISSIONS,
    lifetime_s: float = GRANT_LIFETIME_S,
) -> Credentials:
    """Make a fresh session key and grant it the permissions."""
    session = Signer.generate()
    grant = msgspec.structs.asdict(
        Grant(controller.agent_id, run_id, session.public_hex, sorted({*permissions}), now, now + lifetime_s)
    )
    return Credentials(grant, controller.sign(grant), session.seed_hex)


def check_join(
    pinned: PinnedIdentity | None,
    *,
    run_id: str,
    name: str,
    grant: object,
    grant_signature: str,
    session_proof: str,
    now: float,
) -> Grant:
    """Follow the chain from the pinned key to the caller. Raises `GrantRefused`.

    `grant` is the JSON value as it arrived.
    """
    if pinned is None:
        raise GrantRefused("no_identity_pinned", "this role has no pinned identity; join with its token")
    try:
        parsed = msgspec.convert(grant, Grant)
    except msgspec.ValidationError as error:
        raise GrantRefused("malformed_grant", str(error)) from None
    if parsed.agent_id != pinned.agent_id:
        raise GrantRefused("other_identity", f"this role is pinned to {pinned.agent_id}")
    if not verify(pinned.controller_public, grant, grant_signature):
        raise GrantRefused("bad_grant_signature", "the pinned controller key did not sign this grant")
    if parsed.run_id != run_id:
        raise GrantRefused("other_run", "the grant is for another run")
    if parsed.issued_at > now + CLOCK_SKEW_S:
        raise GrantRefused("not_yet_valid", "the grant is dated in the future")
    if not verify(parsed.session_public, _join_claim(run_id, name), session_proof):
        raise GrantRefused("bad_session_proof", "the granted session key did not sign this join")
    check_action(parsed, "join", now=now)
    return parsed


def check_action(grant: Grant, permission: str, *, now: float) -> None:
    """Raises `GrantRefused` unless the grant still holds and names the permission."""
    if now >= grant.expires_at:
        raise GrantRefused("expired", "the grant has expired")
    if permission not in grant.permissions:
        raise GrantRefused("permission_denied", f"the grant does not allow {permission}")


def _join_claim(run_id: str, name: str) -> Json:
    return {"purpose": "join", "run_id": run_id, "name": name}
