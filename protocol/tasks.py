"""The requests and responses of ATP: tasks, transcripts, pools and usage."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, structs

from protocol.transcripts import Policy

TIMEOUT_S_MAX = 300.0
TTL_S_MAX = 10 * 365 * 86400

# A name has to fit in one segment of a path.
Name = Annotated[str, Meta(max_length=200, pattern=r"^(?!\.\.?$)[^/\x00-\x1f\x7f]+$(?!\n)")]
TaskId = Annotated[str, Meta(min_length=1, max_length=1000)]
LeaseSeconds = Annotated[float, Meta(gt=0, le=7 * 86400)]
TaskState = Literal["open", "claimed", "waiting", "parked", "done"]
Lifetime = Annotated[float, Meta(gt=0, le=TTL_S_MAX)]
Document = Annotated[Raw, Meta(description="A transcript.", extra_json_schema={"type": "object"})]
"""It stays text until `read_transcript` has it, since only there can a repeated key be seen."""


class RunTask(Struct, frozen=True, omit_defaults=True):
    fn_name: Annotated[str, Meta(min_length=1, max_length=200)]
    agent: Name = "default"
    task_id: Annotated[str, Meta(max_length=1000, description="A label, which the answer repeats.")] = ""
    args: list[Any] = []
    source: Annotated[str, Meta(description="ATL that defines the function.")] | None = None
    arg_names: Annotated[list[str], Meta(description="For a model: the parameters' names.")] = []
    kind: Annotated[str, Meta(description="For a model: a hint, such as constant or valuation.")] | None = (
        None
    )
    description: Annotated[str, Meta(description="For a model: what the function must do.")] | None = None
    pool_id: (
        Annotated[Name, Meta(description="Load through this pool, and share what is fetched.")] | None
    ) = None
    timeout_s: Annotated[float, Meta(gt=0, le=TIMEOUT_S_MAX)] | None = None
    ttl_s: Annotated[Lifetime, Meta(description="What this task fetches expires after so long.")] | None = (
        None
    )
    isolated: Annotated[
        bool, Meta(description="With a pool: use none of the agent's facts, and leave it none.")
    ] = False

    def __post_init__(self) -> None:
        if self.isolated and self.pool_id is None:
            raise ValueError("an isolated task needs a pool_id")


class TaskResult(Struct, frozen=True):
    task_id: str
    value: Any
    conf: int | Literal["x"]
    llm_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    fetches: int = 0
    reused: list[str] = []
    """The stipulations that it took as they stood, with their expressions left unevaluated."""
    authored_atl: str | None = None
    """The source, if a model wrote it for this call."""


class AgentName(Struct, frozen=True):
    agent: Name


class AgentSummary(Struct, frozen=True):
    agent: str
    public_key: str
    functions: list[str]
    facts: int
    stored_bytes: int


class AgentList(Struct, frozen=True):
    agents: list[AgentSummary]


class AgentContents(Struct, frozen=True):
    agent: str
    functions: dict[str, str]
    """The source of each."""
    stipulations: dict[str, Any]
    """The `data` and `conf` of each, or null if it has no form in JSON."""


class Forget(Struct, frozen=True, omit_defaults=True):
    agent: Name
    functions: list[str] = []
    stipulations: list[str] = []
    uris: list[str] = []
    prefix: Annotated[str, Meta(description="Every uri that starts with this.")] | None = None


class Dropped(Struct, frozen=True):
    dropped: int


class Deleted(Struct, frozen=True):
    deleted: bool
    """False if there was nothing to delete."""


class Inherit(Struct, frozen=True, omit_defaults=True):
    agent: Name
    transcript: Document
    policy: Policy | None = None


class Merge(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    transcript: Document
    policy: Policy | None = None


class Admitted(Struct, frozen=True):
    added: int
    """Facts that are new, or have gained a signer."""
    conflicts: list[str]
    """Names already held with another value, which stays."""
    unsigned: list[str] = []
    unverifiable: list[str] = []
    expired: list[str] = []
    """Left out."""


class Verify(Struct, frozen=True, omit_defaults=True):
    transcript: Document
    policy: Policy | None = None


class Estimate(Struct, frozen=True):
    transcript: Document


class PoolName(Struct, frozen=True):
    pool_id: Name


class ClaimTask(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    task_id: TaskId
    agent: Name
    lease_s: Annotated[LeaseSeconds, Meta(description="Without it, the claim never lapses.")] | None = None


class TaskClaim(Struct, frozen=True):
    won: bool
    holder: str
    """The agent that holds the task, or that completed it."""
    done: bool = False
    fence: str | None = None
    """Only the winner is told."""
    lease_expires_at: float | None = None
    parked: bool = False
    retry_at: float | None = None
    """Set while it waits out a failure."""


class CompleteTask(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    task_id: TaskId
    agent: Name
    fence: str | None = None
    result: Annotated[Any, Meta(description="Kept with the task, for others to read.")] = None


class RenewTask(Struct, frozen=True):
    pool_id: Name
    task_id: TaskId
    agent: Name
    fence: str
    lease_s: LeaseSeconds


class ReleaseTask(Struct, frozen=True, omit_defaults=True):
    pool_id: Name
    task_id: TaskId
    agent: Name
    fence: str | None = None


class TaskStatus(Struct, frozen=True):
    state: TaskState
    holder: str | None
    claims: int
    """How many times it has been won."""
    lease_expires_at: float | None = None
    result: Any = None
    failures: int = 0
    error: str | None = None
    """That of the latest failure, until the task is done."""
    retry_at: float | None = None


class Counts(Struct, frozen=True):
    tasks: int = 0
    failed_tasks: int = 0
    authored_tasks: int = 0
    """Those for which a model was asked. The rest reused a function, or brought their own."""
    llm_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    fetches: int = 0
    estimated_tokens_saved: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(int.__add__, structs.astuple(self), structs.astuple(other)))


class Usage(Counts, frozen=True, kw_only=True):
    agents: int
    pools: int
    stored_bytes: int
    savings_method: str
