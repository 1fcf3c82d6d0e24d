"""The facts of a pool's log. Stored tags keep their fields, as in a run's log."""

from typing import Literal

from msgspec import Raw, Struct, structs

from protocol.pools import PoolSettings, TaskFunction
from protocol.transcripts import Fact
from town.coordinator.admissions import stored_size
from town.coordinator.leases import Leases
from town.coordinator.pools.state import Charge, PoolState, Task, key_of, split_key


class _Fact(Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Queued(_Fact, frozen=True):
    function: TaskFunction | None
    args: dict[str, Raw]
    """By task id."""

    def apply(self, state: PoolState, at: float) -> None:
        if self.function and self.function not in state.functions[-1:]:
            state.functions.append(self.function)
        for task_id, args in self.args.items():
            task = state.tasks.setdefault(task_id, Task())
            task.args, task.function = args.copy(), len(state.functions) - 1 if self.function else None
            state.note_task(task_id)


class Won(_Fact, frozen=True):
    task_id: str
    identity: str
    agent: str
    fence: str
    expires_at: float | None

    def apply(self, state: PoolState, at: float) -> None:
        state.founder = state.founder or self.identity
        state.writers.add(self.identity)
        task = state.tasks.get(self.task_id) or state.tasks.setdefault(self.task_id, Task())
        task.identity, task.agent, task.fence = self.identity, self.agent, self.fence
        task.claims += 1
        state.leases.grant(self.task_id, self.identity, self.fence, self.expires_at)
        state.note_task(self.task_id)


class Renewed(_Fact, frozen=True):
    task_id: str
    expires_at: float

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.renew(self.task_id, self.expires_at)


class Reopened(_Fact, frozen=True):
    task_id: str
    fence: str
    why: Literal["lapsed", "released", "failed"]

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.release(self.task_id)
        state.note_task(self.task_id)


class Failed(_Fact, frozen=True):
    """It follows a `Reopened`."""

    task_id: str
    error: str
    retry_at: float | None
    """None parks the task."""

    def apply(self, state: PoolState, at: float) -> None:
        task = state.tasks[self.task_id]
        task.failures, task.error, task.parked = task.failures + 1, self.error, self.retry_at is None
        if self.retry_at is not None and self.retry_at > at:
            state.backoffs.grant(self.task_id, "", "", self.retry_at)
        state.note_task(self.task_id)


class Rested(_Fact, frozen=True):
    task_id: str

    def apply(self, state: PoolState, at: float) -> None:
        state.backoffs.release(self.task_id)
        state.note_task(self.task_id)


class Unparked(_Fact, frozen=True):
    task_id: str

    def apply(self, state: PoolState, at: float) -> None:
        task = state.tasks[self.task_id]
        task.parked, task.failures = False, 0
        state.note_task(self.task_id)


class Completed(_Fact, frozen=True):
    task_id: str
    agent: str
    fence: str
    result: Raw

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.release(self.task_id)
        task = state.tasks[self.task_id]
        task.done, task.result, task.error = True, self.result.copy(), None
        state.note_task(self.task_id)


class Merged(_Fact, frozen=True):
    identity: str
    facts: list[Fact]
    lines: list[str]

    def apply(self, state: PoolState, at: float) -> None:
        state.founder = state.founder or self.identity
        state.writers.add(self.identity)
        for fact in state.facts.add(self.facts, self.lines):
            state.charges.setdefault(key_of(fact), Charge(self.identity, stored_size([fact], [])))
            state.set_lifetime(fact, at)
        state.note_facts()


class Dropped(_Fact, frozen=True):
    keys: list[str]
    why: Literal["expired", "invalidated", "refetched"]

    def apply(self, state: PoolState, at: float) -> None:
        for key in self.keys:
            kind, name = split_key(key)
            del state.facts.of_kind(kind)[name]
            if key in state.lifetimes.live:
                state.lifetimes.release(key)
            if charge := state.charges.pop(key, None):
                state.freed[charge.identity] = state.freed.get(charge.identity, 0) + charge.size
        state.note_facts()


class Refunded(_Fact, frozen=True):
    def apply(self, state: PoolState, at: float) -> None:
        state.freed = {}


class Fetching(_Fact, frozen=True):
    uri: str
    fetcher: str
    expires_at: float

    def apply(self, state: PoolState, at: float) -> None:
        if self.uri in state.fetching.live:
            state.fetching.renew(self.uri, self.expires_at)
        else:
            state.fetching.grant(self.uri, self.fetcher, self.fetcher, self.expires_at)


class FetchEnded(_Fact, frozen=True):
    uri: str

    def apply(self, state: PoolState, at: float) -> None:
        state.fetching.release(self.uri)


class Configured(_Fact, frozen=True):
    settings: PoolSettings

    def apply(self, state: PoolState, at: float) -> None:
        before, state.settings = state.settings, self.settings
        if before.ttl_s != self.settings.ttl_s:
            state.lifetimes = Leases()
            for fact in (*state.facts.exhibits.values(), *state.facts.stipulations.values()):
                state.set_lifetime(fact, at)


class Enrolled(_Fact, frozen=True):
    """An identity is about to write. The first founds the pool."""

    identity: str
    owner: str

    def apply(self, state: PoolState, at: float) -> None:
        state.founder, state.owner = state.founder or self.identity, state.owner or self.owner
        state.writers.add(self.identity)


class Invited(_Fact, frozen=True):
    invitation_hash: str
    expires_at: float

    def apply(self, state: PoolState, at: float) -> None:
        state.invitations.grant(self.invitation_hash, "", "", self.expires_at)


class Uninvited(_Fact, frozen=True):
    invitation_hash: str

    def apply(self, state: PoolState, at: float) -> None:
        state.invitations.release(self.invitation_hash)


class Joined(_Fact, frozen=True):
    guest: str

    def apply(self, state: PoolState, at: float) -> None:
        state.guests.append(self.guest)


class Dismissed(_Fact, frozen=True):
    guest: str

    def apply(self, state: PoolState, at: float) -> None:
        state.guests.remove(self.guest)
        state.invitations = Leases()


class Emptied(_Fact, frozen=True):
    def apply(self, state: PoolState, at: float) -> None:
        # The count goes on, so that no fence is given twice.
        leases = Leases(salt=state.leases.salt, granted=state.leases.granted)
        blank = PoolState(leases=leases, fetching=state.fetching, changes=state.changes + 1)
        for name, value in structs.asdict(blank).items():
            setattr(state, name, value)
        state.__dict__.clear()


PoolFact = (
    Queued
    | Won
    | Renewed
    | Reopened
    | Failed
    | Rested
    | Unparked
    | Completed
    | Merged
    | Dropped
    | Refunded
    | Fetching
    | FetchEnded
    | Configured
    | Enrolled
    | Invited
    | Uninvited
    | Joined
    | Dismissed
    | Emptied
)
