"""A pool's state, and the facts of its log. Stored tags keep their fields, as in a run's log."""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from protocol.transcripts import Fact, Facts
from town.coordinator.leases import Leases


class Task(Struct, array_like=True):
    """As its latest winner left it."""

    identity: str
    agent: str
    fence: str
    claims: int
    done: bool = False
    result: Raw = Raw(b"null")
    """As text, which takes only the memory that a quota counts."""

    def __post_init__(self) -> None:
        self.result = self.result.copy()  # Or it would keep a whole snapshot alive.


class PoolState(Struct):
    founder: str | None = None
    """The identity that wrote first, and may delete the pool."""
    tasks: dict[str, Task] = {}
    leases: Leases = msgspec.field(default_factory=Leases)
    facts: Facts = msgspec.field(default_factory=Facts)
    fetching: Leases = msgspec.field(default_factory=Leases)
    """By uri."""
    version: Literal[1] = 1


class _Fact(Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Won(_Fact, frozen=True):
    task_id: str
    identity: str
    agent: str
    fence: str
    expires_at: float | None

    def apply(self, state: PoolState, at: float) -> None:
        state.founder = state.founder or self.identity
        claims = state.tasks[self.task_id].claims if self.task_id in state.tasks else 0
        state.tasks[self.task_id] = Task(self.identity, self.agent, self.fence, claims + 1)
        state.leases.grant(self.task_id, self.identity, self.fence, self.expires_at)


class Renewed(_Fact, frozen=True):
    task_id: str
    expires_at: float

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.renew(self.task_id, self.expires_at)


class Reopened(_Fact, frozen=True):
    task_id: str
    fence: str
    why: Literal["lapsed", "released"]

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.release(self.task_id)


class Completed(_Fact, frozen=True):
    task_id: str
    agent: str
    fence: str
    result: Raw

    def apply(self, state: PoolState, at: float) -> None:
        state.leases.release(self.task_id)
        task = state.tasks[self.task_id]
        task.done, task.result = True, self.result.copy()


class Merged(_Fact, frozen=True):
    identity: str
    facts: list[Fact]
    lines: list[str]

    def apply(self, state: PoolState, at: float) -> None:
        state.founder = state.founder or self.identity
        state.facts.add(self.facts, self.lines)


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


class Emptied(_Fact, frozen=True):
    def apply(self, state: PoolState, at: float) -> None:
        state.founder, state.tasks, state.facts = None, {}, Facts()
        # The count goes on, so that no fence is given twice.
        state.leases = Leases(granted=state.leases.granted)


PoolFact = Won | Renewed | Reopened | Completed | Merged | Fetching | FetchEnded | Emptied
