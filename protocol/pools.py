"""The requests and responses that make a pool a queue: its tasks, its policy, its pages and its guests."""

from __future__ import annotations

import random
from typing import Annotated, Any

from msgspec import Meta, Struct

from protocol.refusals import Refused
from protocol.tasks import (
    TIMEOUT_S_MAX,
    TTL_S_MAX,
    LeaseSeconds,
    Lifetime,
    Name,
    TaskId,
    TaskState,
    TaskStatus,
)
from protocol.transcripts import Transcript

LEASE_S = 30.0
INVITATION_S = 86400.0
WAIT_S_MAX = 25.0
ERROR_CHARACTERS_MAX = 2000
PAGE_ITEMS_MAX = 10_000
DELAY_S_MAX = 7 * 86400
TASKS_OWN_FAILURES = ("task_failed", "model_failed", "spend_cap_reached", "invalid_request")
"""The refusals of `run_task` that cost an attempt. Any other stops the worker."""

# Tasks that failed together should not all come back together.
_JITTER = 0.25

Attempts = Annotated[int, Meta(ge=1, le=1000, description="How often a task may fail before it is parked.")]
Delay = Annotated[float, Meta(ge=0, le=DELAY_S_MAX)]
WaitSeconds = Annotated[float, Meta(ge=0, le=WAIT_S_MAX)]
PageSize = Annotated[int, Meta(ge=1, le=PAGE_ITEMS_MAX)]
Cursor = Annotated[str, Meta(description="The `next` of the page before.")]
Forever = Annotated[bool, Meta(description="Wait for new tasks even if all are finished.")]


class PoolSettings(Struct, frozen=True):
    attempts: int = 5
    backoff_s: float = 1.0
    """The wait after a first failure. It doubles with each further one."""
    backoff_max_s: float = 300.0
    ttl_s: float | None = None

    def wait_s_after(self, failures: int, retry_after_s: float | None) -> float:
        """`failures` counts the one that has just happened."""
        backoff_s = min(self.backoff_s * 2 ** min(failures - 1, 64), self.backoff_max_s)
        return max(backoff_s * random.uniform(1, 1 + _JITTER), min(retry_after_s or 0, DELAY_S_MAX))


class ConfigurePool(Struct, frozen=True, omit_defaults=True):
    """What is left out stays as it is."""

    pool_id: Name
    attempts: Attempts | None = None
    backoff_s: (
        Annotated[Delay, Meta(description="The wait after a first failure. It then doubles.")] | None
    ) = None
    backoff_max_s: Delay | None = None
    ttl_s: (
        Annotated[float, Meta(ge=0, le=TTL_S_MAX, description="How long facts live. 0 is for ever.")] | None
    ) = None


class TaskFunction(Struct, frozen=True, omit_defaults=True):
    """What the town calls with a task's arguments. The fields are those of `run_task`."""

    fn_name: Annotated[str, Meta(min_length=1, max_length=200)]
    source: Annotated[str, Meta(description="ATL that defines it.")] | None = None
    agent: Annotated[Name, Meta(description="With no source: who knows it. Default: the worker.")] | None = (
        None
    )
    arg_names: tuple[str, ...] = ()
    kind: str | None = None
    description: str | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=TIMEOUT_S_MAX)] | None = None
    ttl_s: Lifetime | None = None


class NewTask(Struct, frozen=True, omit_defaults=True):
    task_id: TaskId
    args: list[Any] = []


class AddTasks(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    tasks: Annotated[list[NewTask], Meta(max_length=PAGE_ITEMS_MAX)]
    function: TaskFunction | None = None
    """Without one, the tasks are for workers that run their own code."""


class Added(Struct, frozen=True):
    added: int
    """Those that the pool did not have."""


class NextTask(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    agent: Name
    lease_s: LeaseSeconds = LEASE_S
    wait_s: Annotated[WaitSeconds, Meta(description="How long to wait if no task is open.")] = 0
    forever: Forever = False


class Assignment(Struct, frozen=True):
    task_id: str
    args: list[Any]
    fence: str
    attempt: int
    """1, and one more for each failure."""
    lease_expires_at: float
    function: TaskFunction | None = None


class Next(Struct, frozen=True):
    task: Assignment | None
    finished: bool
    """The pool has tasks, and each is done or parked."""


class FailTask(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    task_id: TaskId
    agent: Name
    fence: str
    error: Annotated[str, Meta(description="What went wrong. The first 2,000 characters are kept.")]
    retry: Annotated[bool, Meta(description="False parks the task at once.")] = True
    retry_after_s: Annotated[float, Meta(ge=0, description="Wait at least so long.")] | None = None

    @classmethod
    def after(cls, refusal: Refused, pool_id: str, task_id: str, agent: str, fence: str) -> FailTask:
        return cls(pool_id, task_id, agent, fence, refusal.reason, *advice_in(refusal))


def advice_in(refusal: Refused) -> tuple[bool, float | None]:
    """A refused `run_task` says whether another try could go better, and when."""
    return refusal.fields.get("retry", refusal.code != "invalid_request"), refusal.fields.get("retry_after_s")


class RetryTasks(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    task_ids: Annotated[list[str], Meta(description="Default: all that are parked.")] | None = None


class Retried(Struct, frozen=True):
    retried: int


class WorkPool(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    agent: Annotated[Name, Meta(description="Who holds the tasks, and signs their facts.")]
    at_once: Annotated[int, Meta(ge=1, le=64, description="How many tasks to have in hand.")] = 1
    lease_s: LeaseSeconds = LEASE_S
    for_s: Annotated[float, Meta(gt=0, le=WAIT_S_MAX, description="How long to go on taking tasks.")] = 10
    forever: Forever = False


class Worked(Struct, frozen=True, omit_defaults=True):
    done: int
    failed: int
    """Attempts, whether or not they will be made again."""
    finished: bool
    """The pool has tasks, and each is done or parked."""
    without_function: Annotated[
        int, Meta(description="If only tasks with no function are left, how many. The town cannot run them.")
    ] = 0


class WatchPool(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    seen: Annotated[int, Meta(description="Wait until `changes` is no longer this.")] | None = None
    wait_s: WaitSeconds = 20


class Progress(Struct, frozen=True):
    total: int
    open: int
    claimed: int
    waiting: int
    parked: int
    done: int
    finished: bool
    changes: int


class ReadPool(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    state: TaskState | None = None
    limit: Annotated[PageSize, Meta(description="Without it, every task.")] | None = None
    after: Annotated[int, Meta(ge=0, description="The `next` of the page before.")] = 0


class PoolStatus(Struct, frozen=True):
    tasks: dict[str, TaskStatus]
    facts: int
    settings: PoolSettings
    owner: str | None
    guests: list[str]
    next: int | None


class ReadFacts(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    limit: PageSize = 1000
    after: Cursor | None = None


class FactPage(Struct, frozen=True):
    transcript: Transcript
    """The last page has the lines."""
    next: str | None


class ListPools(Struct, frozen=True, omit_defaults=True):
    limit: PageSize = 1000
    after: Cursor | None = None


class PoolSummary(Struct, frozen=True):
    pool_id: str
    stored_bytes: int
    """What this owner's keys have put in it."""


class PoolList(Struct, frozen=True):
    pools: list[PoolSummary]
    next: str | None


class Invalidate(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    uri: Annotated[str, Meta(description="Or a stipulation's name.")] | None = None
    prefix: Annotated[str, Meta(description="Every uri or name that starts with this.")] | None = None

    def __post_init__(self) -> None:
        if (self.uri is None) == (self.prefix is None):
            raise ValueError("give a uri or a prefix, and not both")


class Invite(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    valid_s: Annotated[LeaseSeconds, Meta(description="How long it can be used to join.")] = INVITATION_S


class Invitation(Struct, frozen=True):
    invitation: str
    """Shown this once. The store has only its hash."""
    expires_at: float


class JoinPool(Struct, frozen=True):
    pool_id: Name
    invitation: Annotated[str, Meta(max_length=200)]


class Dismiss(Struct, frozen=True):
    pool_id: Name
    guest: Annotated[str, Meta(description="An owner's name, as the pool's status lists it.")]


class Membership(Struct, frozen=True):
    owner: str
    guests: list[str]
