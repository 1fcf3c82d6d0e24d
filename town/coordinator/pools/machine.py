"""A pool's rules. Each caller is an identity, and a task's holder is one agent of one identity."""

from msgspec import Raw, Struct

from protocol import tasks as t
from protocol.envelopes import encode
from protocol.operations import Operation, tasks
from protocol.refusals import Refused
from protocol.transcripts import Fact, Transcript
from town.coordinator.admissions import Offer, stored_size
from town.coordinator.internal import internal
from town.coordinator.machine import Machine, Wait, handles
from town.coordinator.pools import facts

FETCH_LEASE_S = 3.0


class Taken(Struct, frozen=True):
    added: int
    conflicts: list[str]
    size: int


class WantFetch(Struct, frozen=True):
    uri: str
    fetcher: str
    """Unique to one attempt, so it serves as the fence."""


class EndFetch(WantFetch, frozen=True):
    found: Fact | None


class Completion(Struct, frozen=True):
    status: t.TaskStatus
    replayed: bool


MERGE: Operation[Offer, Taken] = internal("merge", "Keep what is new.", Offer, Taken)
COMPLETE: Operation[t.CompleteTask, Completion] = internal(
    "complete", "Mark a task done, and say whether it already was.", t.CompleteTask, Completion
)
WANT_FETCH: Operation[WantFetch, Fact | None] = internal(
    "want_fetch", "Wait for the fact, or else win or renew the right to fetch it.", WantFetch, Fact | None
)
END_FETCH: Operation[EndFetch, Fact | None] = internal(
    "end_fetch", "Give up that right, and learn the fact if another came first.", EndFetch, Fact | None
)


class PoolMachine(Machine[facts.PoolState]):
    kind = "pool"
    state_type = facts.PoolState
    fact_type = facts.PoolFact
    keeps_history = False
    erasing_facts = (facts.Emptied,)

    @handles(tasks.CLAIM_TASK)
    def claim(self, identity: str, request: t.ClaimTask) -> t.TaskClaim:
        leases, task_id = self.state.leases, request.task_id
        task, lease = self.state.tasks.get(task_id), leases.live.get(task_id)
        if task and (task.done or lease):
            return t.TaskClaim(False, task.agent, task.done, None, lease.expires_at if lease else None)
        fence, expires_at = leases.next_fence(), request.lease_s and self.now + request.lease_s
        self.record(facts.Won(task_id, identity, request.agent, fence, expires_at))
        return t.TaskClaim(True, request.agent, False, fence, expires_at)

    @handles(tasks.RENEW_TASK)
    def renew(self, identity: str, request: t.RenewTask) -> t.TaskStatus:
        self._open_task_of(identity, request)
        self.record(facts.Renewed(request.task_id, self.now + request.lease_s))
        return self._status(request.task_id)

    @handles(tasks.RELEASE_TASK)
    def release(self, identity: str, request: t.ReleaseTask) -> t.TaskStatus:
        task = self._open_task_of(identity, request)
        self.record(facts.Reopened(request.task_id, task.fence, "released"))
        return self._status(request.task_id)

    @handles(COMPLETE)
    def complete(self, identity: str, request: t.CompleteTask) -> Completion:
        task = self._task_of(identity, request)
        if not (replayed := task.done):
            self.record(facts.Completed(request.task_id, task.agent, task.fence, Raw(encode(request.result))))
        return Completion(self._status(request.task_id), replayed)

    @handles(tasks.POOL_STATUS)
    def status(self, _identity: str, _request: t.PoolName) -> t.PoolStatus:
        held = self.state.facts
        statuses = {task_id: self._status(task_id) for task_id in self.state.tasks}
        return t.PoolStatus(statuses, len(held.exhibits) + len(held.stipulations))

    @handles(tasks.POOL_TRANSCRIPT)
    def transcript(self, _identity: str, _request: t.PoolName) -> Transcript:
        return self.state.facts.export(raw=True)

    @handles(tasks.DELETE_POOL)
    def delete(self, identity: str, _request: t.PoolName) -> t.Deleted:
        if self.state.founder is None:
            return t.Deleted(False)
        if self.state.founder != identity:
            raise Refused("forbidden", "Only the key that first wrote to a pool can delete it.")
        self.record(facts.Emptied())
        return t.Deleted(True)

    @handles(MERGE)
    def merge(self, identity: str, offer: Offer) -> Taken:
        new = self.state.facts.sift(offer.facts, offer.lines)
        if new.facts or new.lines:
            self.record(facts.Merged(identity, new.facts, new.lines))
            self.woken.update(fact.name for fact in new.facts if fact.name in self.state.fetching.live)
        return Taken(len(new.facts), new.conflicts, stored_size(new.facts, new.lines))

    @handles(WANT_FETCH)
    def want_fetch(self, _identity: str, request: WantFetch) -> Fact | Wait | None:
        if fact := self.state.facts.exhibits.get(request.uri):
            return fact
        lease = self.state.fetching.live.get(request.uri)
        if lease and lease.fence != request.fetcher:
            return Wait(request.uri)
        self.record(facts.Fetching(request.uri, request.fetcher, self.now + FETCH_LEASE_S))
        return None

    @handles(END_FETCH)
    def end_fetch(self, identity: str, request: EndFetch) -> Fact | None:
        earlier = self.state.facts.exhibits.get(request.uri)
        if request.found and not earlier:
            self.record(facts.Merged(identity, [request.found], []))
        if self.state.fetching.holds(request.uri, request.fetcher, self.now):
            self.record(facts.FetchEnded(request.uri))
        self.woken.add(request.uri)
        return earlier

    def on_time(self) -> None:
        while (due := self.state.leases.next_expiry())[0] <= self.now:
            self.record(facts.Reopened(due[1], self.state.tasks[due[1]].fence, "lapsed"))
        while (due := self.state.fetching.next_expiry())[0] <= self.now:
            self.record(facts.FetchEnded(due[1]))
            self.woken.add(due[1])

    def due_at(self) -> float:
        return min(self.state.leases.next_expiry()[0], self.state.fetching.next_expiry()[0])

    def _task_of(self, identity: str, request: t.CompleteTask | t.RenewTask | t.ReleaseTask) -> facts.Task:
        """The task, if this agent holds it or completed it."""
        task = self.state.tasks.get(request.task_id)
        held = task is not None and (task.done or request.task_id in self.state.leases.live)
        if task and request.fence is not None and not (held and request.fence == task.fence):
            raise Refused("stale_fence", task_id=request.task_id)
        if not (task and held):
            raise Refused("not_claimed", task_id=request.task_id)
        if (task.identity, task.agent) != (identity, request.agent):
            raise Refused("not_holder", task_id=request.task_id, holder=task.agent)
        return task

    def _open_task_of(self, identity: str, request: t.RenewTask | t.ReleaseTask) -> facts.Task:
        if (task := self._task_of(identity, request)).done:
            raise Refused("not_claimed", "This task is done, and done is final.", task_id=request.task_id)
        return task

    def _status(self, task_id: str) -> t.TaskStatus:
        task = self.state.tasks[task_id]
        if task.done:
            return t.TaskStatus("done", task.agent, task.claims, result=task.result)
        if lease := self.state.leases.live.get(task_id):
            return t.TaskStatus("claimed", task.agent, task.claims, lease.expires_at)
        return t.TaskStatus("open", None, task.claims)
