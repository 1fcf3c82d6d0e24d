"""The operations that make a pool a queue. ATP has none of them."""

from protocol import pools as p
from protocol import tasks as t
from protocol.operations._operation import Operation, Route
from protocol.operations.tasks import HOLDING, keyed

ADD_TASKS: Operation[p.AddTasks, p.Added] = keyed(
    "add_tasks",
    "Queue tasks in a pool. One that is there already keeps its state, and is never done twice.",
    p.AddTasks,
    p.Added,
    Route("POST", "/v1/tasks/add"),
    ("task_reused", "quota_exceeded"),
    tool="atp_add_tasks",
)
NEXT_TASK: Operation[p.NextTask, p.Next] = keyed(
    "next_task",
    "Claim the task that has been open longest, waiting for one if asked to.",
    p.NextTask,
    p.Next,
    Route("POST", "/v1/tasks/next"),
    tool="atp_next_task",
)
FAIL_TASK: Operation[p.FailTask, t.TaskStatus] = keyed(
    "fail_task",
    "Say that a claimed task failed. It is offered again after a backoff, or parked.",
    p.FailTask,
    t.TaskStatus,
    Route("POST", "/v1/tasks/fail"),
    (*HOLDING, "quota_exceeded"),
    tool="atp_fail_task",
)
RETRY_TASKS: Operation[p.RetryTasks, p.Retried] = keyed(
    "retry_tasks",
    "Open parked tasks again, with all of their attempts.",
    p.RetryTasks,
    p.Retried,
    Route("POST", "/v1/tasks/retry"),
    tool="atp_retry_tasks",
)
WORK_POOL: Operation[p.WorkPool, p.Worked] = keyed(
    "work_pool",
    "Have the town claim, run and complete a pool's ATL tasks for a while. Call it until `finished`, or "
    "until `without_function` counts tasks that it cannot run: add those again with a function, or do them "
    "yourself.",
    p.WorkPool,
    p.Worked,
    Route("POST", "/v1/tasks/work"),
    ("quota_exceeded",),
    tool="atp_work_pool",
    deadline_s=p.WAIT_S_MAX + t.TIMEOUT_S_MAX + 30,
)
POOL_PROGRESS: Operation[p.WatchPool, p.Progress] = keyed(
    "pool_progress",
    "Count a pool's tasks by state, now or after the next change.",
    p.WatchPool,
    p.Progress,
    Route("GET", "/v1/pools/{pool_id}/progress"),
    tool="atp_pool_progress",
)
POOL_FACTS: Operation[p.ReadFacts, p.FactPage] = keyed(
    "pool_facts",
    "Read a page of a pool's facts.",
    p.ReadFacts,
    p.FactPage,
    Route("GET", "/v1/pools/{pool_id}/facts"),
    tool="atp_pool_facts",
)
LIST_POOLS: Operation[p.ListPools, p.PoolList] = keyed(
    "list_pools",
    "List the pools that any key of this owner has started, joined or written to.",
    p.ListPools,
    p.PoolList,
    Route("GET", "/v1/pools"),
    tool="atp_list_pools",
)
CONFIGURE_POOL: Operation[p.ConfigurePool, p.PoolSettings] = keyed(
    "configure_pool",
    "Set how a pool retries its tasks, and how long its facts live.",
    p.ConfigurePool,
    p.PoolSettings,
    Route("POST", "/v1/pools/configure"),
    ("quota_exceeded",),
    tool="atp_configure_pool",
)
INVALIDATE: Operation[p.Invalidate, t.Dropped] = keyed(
    "invalidate",
    "Drop facts from a pool, so that they are fetched again.",
    p.Invalidate,
    t.Dropped,
    Route("POST", "/v1/pools/invalidate"),
    tool="atp_invalidate",
)
INVITE: Operation[p.Invite, p.Invitation] = keyed(
    "invite",
    "Make an invitation, with which another owner can join this owner's pool.",
    p.Invite,
    p.Invitation,
    Route("POST", "/v1/pools/invite"),
    ("forbidden", "quota_exceeded"),
    tool="atp_invite",
)
JOIN_POOL: Operation[p.JoinPool, p.Membership] = keyed(
    "join_pool",
    "Present an invitation. Every key of this owner can then use the pool.",
    p.JoinPool,
    p.Membership,
    Route("POST", "/v1/pools/join"),
    ("quota_exceeded",),
    tool="atp_join_pool",
)
DISMISS: Operation[p.Dismiss, p.Membership] = keyed(
    "dismiss",
    "Put a guest out of this owner's pool, and void the pool's invitations.",
    p.Dismiss,
    p.Membership,
    Route("POST", "/v1/pools/dismiss"),
    ("forbidden",),
    tool="atp_dismiss",
)
