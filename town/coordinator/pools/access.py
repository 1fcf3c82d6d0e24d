"""Who may use a pool: the keys of its founder's owner, and of the owners who were invited."""

from typing import Any

from protocol import pools as p
from protocol.envelopes import Call
from protocol.operations import Nothing, pools
from protocol.refusals import Refused
from town.coordinator.machine import Machine, handles
from town.coordinator.pools import calls, facts
from town.coordinator.pools.calls import member_of
from town.coordinator.pools.state import PoolState

_REMEDY = (
    "This pool belongs to another owner. Use another id, or have them run `town atp invite`, "
    "and present the invitation with `town atp join`."
)


class Access(Machine[PoolState]):
    """Each caller is a `Member`, as text."""

    def handle(self, caller: str, call: Call) -> Any:
        state, member = self.state, member_of(caller)
        if state.owner is None:
            if state.founder is not None and call.op != calls.ADOPT.name:
                raise Refused(calls.UNADOPTED, founder=state.founder)
        elif not (self._admits(member) or call.op in (calls.JOIN.name, calls.ADOPT.name)):
            raise Refused("not_invited", _REMEDY, wrote=member.identity in state.writers)
        return super().handle(caller, call)

    @handles(calls.ADOPT)
    def adopt(self, _caller: str, request: calls.Adopt) -> None:
        state = self.state
        if state.founder is not None and state.owner is None:
            for identity in (state.founder, *sorted({*state.writers, *request.owners} - {state.founder})):
                self.record(facts.Enrolled(identity, owner := request.owners.get(identity, identity)))
                self._welcome(owner)

    @handles(calls.INVITE)
    def invite(self, caller: str, request: calls.NewInvitation) -> float:
        self._require_owner(caller, "invite to")
        self.enrol(caller)
        self.record(facts.Invited(request.invitation_hash, expires_at := self.now + request.valid_s))
        return expires_at

    @handles(calls.JOIN)
    def join(self, caller: str, request: calls.Presented) -> p.Membership:
        if request.invitation_hash not in self.state.invitations.live:
            raise Refused(
                "not_invited", "The invitation is not for this pool, or is over. Ask for a new one."
            )
        self._welcome(member_of(caller).owner)
        self.enrol(caller)
        return self._membership()

    @handles(pools.DISMISS)
    def dismiss(self, caller: str, request: p.Dismiss) -> p.Membership:
        self._require_owner(caller, "dismiss a guest from")
        if request.guest in self.state.guests:
            self.record(facts.Dismissed(request.guest))
        return self._membership()

    @handles(calls.DELETE)
    def delete(self, caller: str, _request: Nothing) -> list[str] | None:
        if self.state.owner is None:
            return None
        self._require_owner(caller, "delete")
        writers = sorted(self.state.writers)
        for uri in list(self.state.fetching.live):
            self.end_fetching(uri)
        self.record(facts.Emptied())
        return writers

    def enrol(self, caller: str) -> str:
        """The identity of a caller that is about to write. The first founds the pool."""
        member = member_of(caller)
        if self.state.owner is None and not member.may_found:
            raise Refused("not_claimed", "The pool was deleted while its tasks ran.")
        if member.identity not in self.state.writers:
            self.record(facts.Enrolled(member.identity, member.owner))
        return member.identity

    def end_fetching(self, uri: str) -> None:
        self.record(facts.FetchEnded(uri))
        self.woken.add(uri)

    def _admits(self, member: calls.Member) -> bool:
        return member.owner == self.state.owner or member.goes_anywhere or member.owner in self.state.guests

    def _welcome(self, owner: str) -> None:
        if owner != self.state.owner and owner not in self.state.guests:
            self.record(facts.Joined(owner))

    def _require_owner(self, caller: str, deed: str) -> None:
        if self.state.owner not in (None, member_of(caller).owner):
            raise Refused("forbidden", f"Only a key of the owner who started a pool can {deed} it.")

    def _membership(self) -> p.Membership:
        return p.Membership(self.state.owner or "", self.state.guests)
