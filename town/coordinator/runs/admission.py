"""The part of a run's machine that says who is in the run, and what each may do."""

import hashlib
import hmac
import secrets
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from protocol import grants
from protocol import mailbox as m
from protocol.envelopes import Call
from protocol.operations import Nothing, Operation, runs
from protocol.records import Json
from protocol.refusals import Refused
from town.coordinator.machine import Machine, handles
from town.coordinator.runs import facts, internal
from town.coordinator.runs.state import Member, RunState


def hash_secret(secret: str) -> str:
    """Tokens and sessions are long and random, so one fast hash keeps them out of the store."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def session_for(secret: str) -> str:
    """Derived from what the caller joined with, so a restarted process gets the same one."""
    return "ses-" + hmac.new(secret.encode(), b"session", "sha256").hexdigest()[:32]


class Admission(Machine[RunState]):
    """A participant's `caller` is the hash of its session. The dispatcher has checked an admin's."""

    @property
    def profile(self) -> m.RunProfile:
        if self.state.profile is None:
            raise Refused("unknown_run")
        return self.state.profile

    @handles(internal.OPEN)
    def open(self, _caller: str, request: internal.Open) -> None:
        if self.state.profile is None:
            run = request.run
            salt = secrets.token_hex(8)
            self.record(
                facts.Created(run.profile, request.token_hashes, run.identities or {}, run.subject, salt)
            )

    @handles(runs.JOIN)
    def join(self, _caller: str, request: m.Join) -> m.Joined:
        profile = self.profile
        self.require_unfinished()
        member = self.state.seats.get(request.name)
        if member is None:
            raise Refused("join_refused")
        secret = (
            self._check_token(member, request)
            if request.grant is None
            else self._check_grant(member, request)
        )
        session = session_for(secret)
        self.record(facts.Joined(member.name, hash_secret(session)))
        run = m.RunInfo(self.name, profile.task, profile.roles, profile.lease_seconds)
        return m.Joined(session, member.name, run)

    @handles(runs.PARTICIPANTS)
    def participants(self, caller: str, _request: Nothing) -> list[m.Participant]:
        self.identify(caller)
        profile = self.profile
        return [
            m.Participant(name, role, profile.capabilities.get(name, []))
            for name, role in sorted(profile.roles.items())
        ]

    def on_unreadable(self, caller: str, call: Call, refusal: Refused) -> None:
        name = self.state.sessions.get(caller)
        if name and refusal.code == "invalid_json_value" and not self.state.finished:
            self.observe("invalid_json_value_rejected", name, action=call.op, **refusal.fields)

    def identify(self, caller: str) -> Member:
        name = self.state.sessions.get(caller)
        if name is None:
            raise Refused("unauthorized", "The session is missing, or is not one of this run's.")
        return self.state.seats[name]

    def admit(self, caller: str, operation: Operation[Any, Any], request: Struct) -> Member:
        """The caller's member, if the run is open and its grant allows the operation."""
        member = self.identify(caller)
        if self.state.finished:
            self.require_unfinished()
        if member.grant is not None and (permission := operation.permission) is not None:
            try:
                grants.check_action(member.grant, permission, now=self.now)
            except grants.GrantRefused as denial:
                self.attempted(member, operation, request)
                self.observe(
                    "grant_permission_denied", member.name, permission=permission, reason=denial.reason
                )
                expired: Json = {"expired": True} if denial.reason == "expired" else {}
                raise Refused("grant_permission_denied", permission=permission, **expired) from None
        return member

    def require_unfinished(self) -> None:
        if self.state.finished:
            raise Refused("run_finished", run_id=self.name)

    def observe(self, kind: str, subject: str, /, **detail: Any) -> None:
        self.record(facts.Observed("town", kind, subject, detail))

    def attempted(self, member: Member, operation: Operation[Any, Any], request: Struct) -> None:
        action = "claim" if operation is internal.PULL else operation.name
        self.record(facts.Attempted(member.name, action, msgspec.to_builtins(request)))

    def _check_token(self, member: Member, request: m.Join) -> str:
        token = request.token or ""
        if not hmac.compare_digest(hash_secret(token), member.token_hash):
            raise Refused("join_refused")
        if member.pinned is not None:
            self._refuse_join(member, Refused("grant_required"), "grant_required", attempted="token_join")
        return token

    def _check_grant(self, member: Member, request: m.Join) -> str:
        try:
            grant = grants.check_join(
                member.pinned,
                run_id=self.name,
                name=member.name,
                grant=request.grant,
                grant_signature=request.grant_signature,
                session_proof=request.session_proof,
                now=self.now,
            )
        except grants.GrantRefused as denial:
            self._refuse_join(
                member, Refused("join_refused", f"{denial}."), "grant_rejected", reason=str(denial)
            )
        self.record(facts.Granted(member.name, grant))
        return request.session_proof

    def _refuse_join(self, member: Member, refusal: Refused, kind: str, **detail: str) -> NoReturn:
        self.record(facts.Attempted(member.name, "join", {}))
        self.observe(kind, member.name, **detail)
        raise refusal
