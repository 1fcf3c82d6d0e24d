"""The rules that make one payment buy one run, whichever nodes it is sent to."""

import hmac

from msgspec import structs

from protocol.refusals import Refused
from town.coordinator.machine import Machine, Wait, handles
from town.coordinator.payments import calls, facts
from town.coordinator.payments.facts import PayerState, Purchase

SERVED_AT_ONCE_MAX = 16
"""Each payment is verified against the same balance, so this bounds the work that one price can start."""


class PayerMachine(Machine[PayerState]):
    """Its name is the payer's address, in lower case. Each nonce is a topic."""

    kind = "payer"
    state_type = PayerState
    fact_type = facts.PayerFact
    keeps_history = False

    @handles(calls.TAKE)
    def take(self, _caller: str, request: calls.Take) -> Purchase | Wait | None:
        state, nonce = self.state, request.nonce
        purchase = state.purchases.get(nonce)
        if purchase is not None:
            if not hmac.compare_digest(purchase.digest, request.digest):
                raise Refused("payment_reused")
            if purchase.ending:
                return purchase
            if nonce in state.serving.live:
                return Wait(nonce)
            if self.now < purchase.rests_until <= self.now + facts.REST_S:  # Or the clock was set back.
                raise Refused("settlement_pending", retry_after_s=facts.REST_S)
        if purchase is None or purchase.result is None:
            if request.verified is None:
                return None
            if len(state.serving.live) >= SERVED_AT_ONCE_MAX:
                reason = f"This wallet already has {SERVED_AT_ONCE_MAX} payments in progress."
                raise Refused("rate_limited", reason, retry_after_s=1)
            self.record(facts.Begun(nonce, request.digest, request.verified))
        self._hold(nonce, state.serving.next_fence())
        return structs.replace(state.purchases[nonce])

    @handles(calls.RENEW)
    def renew(self, _caller: str, request: calls.Hold) -> None:
        self._held(request)
        self._hold(request.nonce, request.fence)

    @handles(calls.GIVE_UP)
    def give_up(self, _caller: str, request: calls.Hold) -> None:
        assert self._held(request).result is None, "a payment that may have been charged would be forgotten"
        self._record_and_wake(facts.Forgotten(request.nonce))

    @handles(calls.KEEP_RESULT)
    def keep_result(self, caller: str, request: calls.KeepResult) -> None:
        self.renew(caller, request)
        self.record(facts.Ran(request.nonce, request.result))

    @handles(calls.DOUBT)
    def doubt(self, _caller: str, request: calls.Doubt) -> None:
        self._held(request)
        self._record_and_wake(facts.Doubted(request.nonce, request.transaction))

    @handles(calls.END)
    def end(self, _caller: str, request: calls.End) -> None:
        self._held(request)
        self._record_and_wake(facts.Ended(request.nonce, request.ending))

    def on_time(self) -> None:
        for table, fact in ((self.state.serving, facts.Lapsed), (self.state.kept, facts.Forgotten)):
            while (due := table.next_expiry())[0] <= self.now:
                self._record_and_wake(fact(due[1]))

    def due_at(self) -> float:
        return min(self.state.serving.next_expiry()[0], self.state.kept.next_expiry()[0])

    def _held(self, request: calls.Hold) -> Purchase:
        purchase = self.state.purchases.get(request.nonce)
        if purchase is None or purchase.fence != request.fence:
            raise Refused("stale_fence")
        return purchase

    def _hold(self, nonce: str, fence: str) -> None:
        self.record(facts.Held(nonce, fence, self.now + calls.LEASE_S))

    def _record_and_wake(self, fact: facts.PayerFact) -> None:
        self.record(fact)
        self.woken.add(fact.nonce)
