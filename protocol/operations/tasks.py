"""The operations of ATP. Every implementation has ten of them, and the rest are ours."""

from typing import Any

from protocol import pools as p
from protocol import tasks as t
from protocol.operations._operation import Access, Nothing, Operation, Q, Route
from protocol.transcripts import Finding, Savings, Transcript

TRANSCRIPT_BYTES_MAX = 256 << 20
"""As much as a key may store by default, so that what was exported can be imported."""

_WITH_TRANSCRIPT: dict[str, Any] = {
    "request_bytes_max": TRANSCRIPT_BYTES_MAX,
    "checks_depth": False,
    "deadline_s": 120,
}
_TAKING_FACTS = ("invalid_transcript", "transcript_refused", "quota_exceeded")
HOLDING = ("not_claimed", "not_holder", "stale_fence")


def keyed(
    name: str,
    summary: str,
    request: type[Q],
    response: Any,
    route: Route,
    errors: tuple[str, ...] = (),
    **more: Any,
) -> Operation[Q, Any]:
    errors = (*errors, *["not_invited"] * ("pool_id" in request.__struct_fields__), "rate_limited")
    return Operation(
        name, summary, request, response, Access.KEY, errors, route=route, websocket=True, waits=True, **more
    )


RUN_TASK: Operation[t.RunTask, t.TaskResult] = keyed(
    "run_task",
    "Call a function on an agent. If the agent does not know it and no source is sent, a model writes it, "
    "once.",
    t.RunTask,
    t.TaskResult,
    Route("POST", "/v1/tasks/run"),
    ("task_failed", "quota_exceeded", "spend_cap_reached", "model_failed"),
    tool="atp_run_task",
    deadline_s=t.TIMEOUT_S_MAX + 30,
    overlaps=True,
)
EXPORT_TRANSCRIPT: Operation[t.AgentName, Transcript] = keyed(
    "export_transcript",
    "Read the facts that an agent holds, with their signatures.",
    t.AgentName,
    Transcript,
    Route("GET", "/v1/agents/{agent}/transcript"),
    ("unknown_agent",),
    tool="atp_export_transcript",
)
IMPORT_TRANSCRIPT: Operation[t.Inherit, t.Admitted] = keyed(
    "import_transcript",
    "Give an agent a transcript's facts. It keeps those that it has. One bad signature refuses them all.",
    t.Inherit,
    t.Admitted,
    Route("POST", "/v1/agents/inherit"),
    _TAKING_FACTS,
    tool="atp_import_transcript",
    **_WITH_TRANSCRIPT,
)
LIST_AGENTS: Operation[Nothing, t.AgentList] = keyed(
    "list_agents",
    "List this key's agents.",
    Nothing,
    t.AgentList,
    Route("GET", "/v1/agents"),
    tool="atp_list_agents",
)
READ_AGENT: Operation[t.AgentName, t.AgentContents] = keyed(
    "read_agent",
    "Read the source of an agent's functions, and its stipulations.",
    t.AgentName,
    t.AgentContents,
    Route("GET", "/v1/agents/{agent}"),
    ("unknown_agent",),
    tool="atp_read_agent",
)
FORGET: Operation[t.Forget, t.Dropped] = keyed(
    "forget",
    "Drop some of an agent's functions, stipulations or exhibits. Each is made again when it is next needed.",
    t.Forget,
    t.Dropped,
    Route("POST", "/v1/agents/forget"),
    ("unknown_agent",),
    tool="atp_forget",
)
DELETE_AGENT: Operation[t.AgentName, t.Deleted] = keyed(
    "delete_agent",
    "Forget an agent's functions, facts and signing key, and free their quota.",
    t.AgentName,
    t.Deleted,
    Route("DELETE", "/v1/agents/{agent}"),
)
CLAIM_TASK: Operation[t.ClaimTask, t.TaskClaim] = keyed(
    "claim_task",
    "Ask for a task in a pool. However many ask, one wins.",
    t.ClaimTask,
    t.TaskClaim,
    Route("POST", "/v1/tasks/claim"),
    ("quota_exceeded",),
    tool="atp_claim_task",
    repeatable=False,
)
RENEW_TASK: Operation[t.RenewTask, t.TaskStatus] = keyed(
    "renew_task",
    "Start a live claim's lease afresh. The fence stays the same.",
    t.RenewTask,
    t.TaskStatus,
    Route("POST", "/v1/tasks/renew"),
    HOLDING,
    tool="atp_renew_task",
)
RELEASE_TASK: Operation[t.ReleaseTask, t.TaskStatus] = keyed(
    "release_task",
    "Give up a claim, so that another agent can win the task.",
    t.ReleaseTask,
    t.TaskStatus,
    Route("POST", "/v1/tasks/release"),
    HOLDING,
    tool="atp_release_task",
    repeatable=False,
)
COMPLETE_TASK: Operation[t.CompleteTask, t.TaskStatus] = keyed(
    "complete_task",
    "Mark a task done. Only its holder can, and done is final.",
    t.CompleteTask,
    t.TaskStatus,
    Route("POST", "/v1/tasks/complete"),
    (*HOLDING, "quota_exceeded"),
    tool="atp_complete_task",
)
MERGE_TRANSCRIPT: Operation[t.Merge, t.Admitted] = keyed(
    "merge_transcript",
    "Add a transcript's facts to a pool. The first writer of each fact wins.",
    t.Merge,
    t.Admitted,
    Route("POST", "/v1/transcripts/merge"),
    _TAKING_FACTS,
    tool="atp_merge_transcript",
    **_WITH_TRANSCRIPT,
)
POOL_TRANSCRIPT: Operation[t.PoolName, Transcript] = keyed(
    "pool_transcript",
    "Read all of a pool's facts.",
    t.PoolName,
    Transcript,
    Route("GET", "/v1/transcripts/{pool_id}"),
    tool="atp_pool_transcript",
)
POOL_STATUS: Operation[p.ReadPool, p.PoolStatus] = keyed(
    "pool_status",
    "Read a pool's tasks, with their holders, results and errors.",
    p.ReadPool,
    p.PoolStatus,
    Route("GET", "/v1/pools/{pool_id}"),
    tool="atp_pool_status",
)
DELETE_POOL: Operation[t.PoolName, t.Deleted] = keyed(
    "delete_pool",
    "Delete a pool of this key's owner, and free every writer's quota.",
    t.PoolName,
    t.Deleted,
    Route("DELETE", "/v1/pools/{pool_id}"),
    ("forbidden",),
    tool="atp_delete_pool",
)
SAVINGS: Operation[t.Estimate, Savings] = keyed(
    "savings",
    "Estimate how many fewer tokens a transcript's facts take as ATL than as prose.",
    t.Estimate,
    Savings,
    Route("POST", "/v1/savings"),
    ("invalid_transcript",),
    tool="atp_savings",
    **_WITH_TRANSCRIPT,
)
VERIFY_TRANSCRIPT: Operation[t.Verify, dict[str, Finding]] = keyed(
    "verify_transcript",
    "Check who signed each fact. `ok` means attributable and unchanged, not true.",
    t.Verify,
    dict[str, Finding],
    Route("POST", "/v1/transcripts/verify"),
    ("invalid_transcript",),
    tool="atp_verify_transcript",
    **_WITH_TRANSCRIPT,
)
USAGE: Operation[Nothing, t.Usage] = keyed(
    "usage", "Read all that this key has used.", Nothing, t.Usage, Route("GET", "/v1/usage"), tool="atp_usage"
)
