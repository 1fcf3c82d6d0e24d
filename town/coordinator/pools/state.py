"""What a pool holds. New fields go last and have defaults, so that an older snapshot still loads."""

import math
from collections import Counter, OrderedDict
from functools import cached_property
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from protocol.pools import PoolSettings, TaskFunction
from protocol.tasks import TaskState
from protocol.transcripts import Fact, Facts, Kind
from town.coordinator.leases import Leases

NULL = Raw(b"null")
UNFINISHED: tuple[TaskState, ...] = ("claimed", "open", "waiting")


class Task(Struct, array_like=True, gc=False):
    identity: str = ""
    """With the next two, that of its latest winner."""
    agent: str = ""
    fence: str = ""
    claims: int = 0
    done: bool = False
    result: Raw = NULL
    """As text, which takes only the memory that a quota counts."""
    args: Raw = NULL
    """Null unless it was added to the queue."""
    function: int | None = None
    """Its place in the pool's list."""
    failures: int = 0
    error: str | None = None
    parked: bool = False

    def __post_init__(self) -> None:
        # Or they would keep a whole snapshot alive.
        self.result, self.args = self.result.copy(), self.args.copy()


class Charge(Struct, frozen=True, array_like=True, gc=False):
    """Whose quota a fact counts against."""

    identity: str
    size: int


class Queue:
    """The tasks in order and by state. It follows from the pool's state, and is never stored."""

    def __init__(self) -> None:
        self.order: list[str] = []
        self.places: dict[str, tuple[TaskState, bool]] = {}
        """Each task's state, and whether it has a function."""
        self.counts = Counter[tuple[TaskState, bool]]()
        self._open = OrderedDict[str, None]()
        self._open_with_function = OrderedDict[str, None]()

    def put(self, task_id: str, state: TaskState, has_function: bool) -> None:
        if before := self.places.get(task_id):
            self.counts[before] -= 1
            self._open.pop(task_id, None)
            self._open_with_function.pop(task_id, None)
        else:
            self.order.append(task_id)
        self.places[task_id] = place = state, has_function
        self.counts[place] += 1
        if state == "open":
            self._open[task_id] = None
            if has_function:
                self._open_with_function[task_id] = None

    def first_open(self, needs_function: bool) -> str | None:
        return next(iter(self._open_with_function if needs_function else self._open), None)

    def count(self, state: TaskState, needs_function: bool = False) -> int:
        return self.counts[state, True] + (0 if needs_function else self.counts[state, False])

    def is_finished(self, needs_function: bool = False) -> bool:
        return bool(self.order) and not any(self.count(state, needs_function) for state in UNFINISHED)


class PoolState(Struct, dict=True):
    founder: str | None = None
    """The identity that wrote first."""
    tasks: dict[str, Task] = {}
    leases: Leases = msgspec.field(default_factory=Leases)
    facts: Facts = msgspec.field(default_factory=Facts)
    fetching: Leases = msgspec.field(default_factory=Leases)
    """By uri."""
    version: Literal[1, 2] = 2
    owner: str | None = None
    """The founder's. A pool from version 1 has none until it is adopted."""
    guests: list[str] = []
    writers: set[str] = set()
    invitations: Leases = msgspec.field(default_factory=Leases)
    """By hash."""
    settings: PoolSettings = PoolSettings()
    functions: list[TaskFunction] = []
    backoffs: Leases = msgspec.field(default_factory=Leases)
    lifetimes: Leases = msgspec.field(default_factory=Leases)
    """By `key_of`, as `charges` is."""
    charges: dict[str, Charge] = {}
    freed: dict[str, int] = {}
    """Bytes of dropped facts that each identity's account has yet to get back."""
    changes: int = 0

    def __post_init__(self) -> None:
        self.version = 2

    @cached_property
    def queue(self) -> Queue:
        queue = Queue()
        for task_id, task in self.tasks.items():
            queue.put(task_id, self.state_of(task_id), task.function is not None)
        return queue

    @cached_property
    def fact_keys(self) -> list[str]:
        """Sorted, so that pages hold steady while facts come and go."""
        groups = self.facts.exhibits, self.facts.stipulations
        return sorted(key_of(fact) for group in groups for fact in group.values())

    def state_of(self, task_id: str) -> TaskState:
        task = self.tasks[task_id]
        if task.done or task.parked:
            return "done" if task.done else "parked"
        return (
            "claimed"
            if task_id in self.leases.live
            else "waiting"
            if task_id in self.backoffs.live
            else "open"
        )

    def note_task(self, task_id: str) -> None:
        """Call this after changing one."""
        self.changes += 1
        if "queue" in self.__dict__:
            self.queue.put(task_id, self.state_of(task_id), self.tasks[task_id].function is not None)

    def note_facts(self) -> None:
        self.__dict__.pop("fact_keys", None)

    def fact_at(self, key: str) -> Fact:
        kind, name = split_key(key)
        return self.facts.of_kind(kind)[name]

    def expiry_of(self, fact: Fact, at: float) -> float:
        """The pool's time to live counts from the first signature, or from `at` if there is none."""
        if self.settings.ttl_s is None:
            return fact.expires_at
        born_at = min(at, fact.signatures[0].signed_at) if fact.signatures else at
        return min(fact.expires_at, born_at + self.settings.ttl_s)

    def set_lifetime(self, fact: Fact, at: float) -> None:
        """It can only get shorter."""
        key, expires_at = key_of(fact), self.expiry_of(fact, at)
        if lease := self.lifetimes.live.get(key):
            self.lifetimes.renew(key, min(expires_at, lease.expires_at or math.inf))
        elif expires_at < math.inf:
            self.lifetimes.grant(key, "", "", expires_at)


def key_of(fact: Fact) -> str:
    return f"{fact.kind}:{fact.name}"


def split_key(key: str) -> tuple[Kind, str]:
    kind, _, name = key.partition(":")
    return "exhibit" if kind == "exhibit" else "stipulation", name
