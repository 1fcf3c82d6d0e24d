"""A run's whole machine: its mailboxes, and what an admin can do to them."""

from protocol import mailbox as m
from protocol.operations import Nothing, runs
from protocol.refusals import Refused
from town.coordinator.machine import handles
from town.coordinator.runs import facts, internal
from town.coordinator.runs.mailboxes import Mailboxes
from town.coordinator.runs.state import RunState


class RunMachine(Mailboxes):
    kind = "run"
    state_type = RunState
    fact_type = facts.RunFact

    @handles(runs.ADD_EVENT)
    def add_event(self, _caller: str, event: m.NewEvent) -> m.EventId:
        self._require_run()
        self.record(facts.Observed(event.observer, event.kind, event.subject, event.detail))
        return m.EventId(f"ev-{self.state.event_count}")

    @handles(runs.PARKED)
    def parked(self, _caller: str, _request: Nothing) -> m.ParkedMessages:
        self._require_run()
        messages = ((message_id, self.state.messages[message_id]) for message_id in self.state.parked)
        return m.ParkedMessages([m.ParkedMessage(key, it.to, it.kind, it.attempts) for key, it in messages])

    @handles(runs.REQUEUE)
    def requeue(self, _caller: str, request: m.Requeue) -> m.Recorded:
        self._require_run()
        self.require_unfinished()
        if request.message_id not in self.state.parked:
            raise Refused("not_parked", message_id=request.message_id)
        self.record(facts.Requeued(request.message_id))
        self.woken.add(self.state.messages[request.message_id].to)
        return m.Recorded(True)

    @handles(internal.REVOKE)
    def revoke(self, _caller: str, request: internal.Revoke) -> list[m.Renew]:
        held = [
            m.Renew(message_id, message.fence)
            for message_ids in self.state.leased.values()
            for message_id in message_ids
            if (message := self.state.messages[message_id]).to == request.name
        ]
        for lease in held:
            self.end_lease(lease.message_id, revoked=True)
        return held

    @handles(runs.FINISH)
    def finish(self, _caller: str, _request: Nothing) -> m.Finished:
        self._require_run()
        if not self.state.finished:
            self.record(facts.Finished())
            self.woken.update(self.state.seats)
        return m.Finished(True)

    def is_spent(self) -> bool:
        return self.state.finished

    def _require_run(self) -> None:
        if self.state.profile is None:
            raise Refused("unknown_run")
