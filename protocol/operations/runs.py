"""The operations of a run: its participants' mailboxes, and its administration."""

from protocol import mailbox as m
from protocol.operations._operation import Access, Nothing, Operation, Route

_RUN = "/runs/{run_id}"
_GUARDS = ("unauthorized", "grant_permission_denied", "run_finished")

JOIN = Operation[m.Join, m.Joined](
    "join",
    "Enter a run. Joining again gives the same session.",
    m.Join,
    m.Joined,
    Access.PUBLIC,
    ("join_refused", "grant_required", "unknown_run", "run_finished"),
    "join",
    Route("POST", f"{_RUN}/join"),
    websocket=True,
)
PARTICIPANTS = Operation[Nothing, list[m.Participant]](
    "participants",
    "List everyone in the run, with role and capabilities.",
    Nothing,
    list[m.Participant],
    Access.SESSION,
    ("unauthorized",),
    route=Route("GET", f"{_RUN}/participants"),
    websocket=True,
    tool="list_participants",
)
SEND = Operation[m.Send, m.Accepted](
    "send",
    "Put a message in another participant's inbox. The same id with the same content is a replay.",
    m.Send,
    m.Accepted,
    Access.SESSION,
    (*_GUARDS, "identity_reuse", "unknown_recipient"),
    "send",
    Route("POST", f"{_RUN}/messages", 202),
    websocket=True,
    tool="send_message",
)
NOTIFY = Operation[m.Notify, m.Hint](
    "notify",
    "Wait for a hint that work has come. Hints can be lost, so claim afterwards whatever the answer.",
    m.Notify,
    m.Hint,
    Access.SESSION,
    ("unauthorized", "run_finished"),
    route=Route("GET", f"{_RUN}/inbox/notify"),
    websocket=True,
    tool="wait_for_work",
    deadline_s=m.NOTIFY_WAIT_S_MAX + 10,
    waits=True,
)
CLAIM = Operation[Nothing, m.Claim | None](
    "claim",
    "Take the oldest waiting message under a lease. With no work there is no result.",
    Nothing,
    m.Claim | None,
    Access.SESSION,
    _GUARDS,
    "claim",
    Route("POST", f"{_RUN}/inbox/claim"),
    websocket=True,
    tool="claim_message",
)
RENEW = Operation[m.Renew, m.Renewed](
    "renew",
    "Start a live lease's time afresh. The fence stays the same.",
    m.Renew,
    m.Renewed,
    Access.SESSION,
    (*_GUARDS, "stale_fence"),
    "claim",
    Route("POST", f"{_RUN}/inbox/renew"),
    websocket=True,
    tool="renew_lease",
)
ACK = Operation[m.Ack, m.Recorded](
    "ack",
    "Say what became of a claimed message. `received` keeps the lease, `retryable` requeues the message, "
    "and `processed`, `rejected` and `failed` are final.",
    m.Ack,
    m.Recorded,
    Access.SESSION,
    (*_GUARDS, "stale_fence", "unknown_status", "ack_lost"),
    "ack",
    Route("POST", f"{_RUN}/inbox/ack"),
    websocket=True,
    tool="ack_message",
)
SEND_MANY = Operation[m.SendMany, m.Refusals](
    "send_many",
    "Send several messages, in order. Each succeeds or is refused alone.",
    m.SendMany,
    m.Refusals,
    Access.SESSION,
    _GUARDS,
    "send",
    Route("POST", f"{_RUN}/messages/many"),
    websocket=True,
)
ACK_MANY = Operation[m.AckMany, m.Refusals](
    "ack_many",
    "Acknowledge several messages, in order. Each succeeds or is refused alone.",
    m.AckMany,
    m.Refusals,
    Access.SESSION,
    _GUARDS,
    "ack",
    Route("POST", f"{_RUN}/inbox/ack/many"),
    websocket=True,
)
CLAIM_MANY = Operation[m.ClaimMany, m.Claims](
    "claim_many",
    "Acknowledge the last batch, and take the oldest waiting messages under a lease.",
    m.ClaimMany,
    m.Claims,
    Access.SESSION,
    _GUARDS,
    "claim",
    Route("POST", f"{_RUN}/inbox/claim/many"),
    deadline_s=m.NOTIFY_WAIT_S_MAX + 10,
    waits=True,
)
SUBSCRIBE = Operation[m.Subscribe, m.Heartbeat](
    "subscribe",
    "Have the town claim work for this connection, and push it as it comes.",
    m.Subscribe,
    m.Heartbeat,
    Access.SESSION,
    _GUARDS,
    "claim",
    websocket=True,
)
PING = Operation[Nothing, m.Heartbeat](
    "ping",
    "Keep the connection open, and have the town look for work whose wake-up was lost.",
    Nothing,
    m.Heartbeat,
    Access.PUBLIC,
    websocket=True,
)

CREATE_RUN = Operation[m.CreateRun, m.RunCreated](
    "create_run",
    "Create a run from a profile, with a join token for each participant.",
    m.CreateRun,
    m.RunCreated,
    Access.ADMIN,
    route=Route("POST", "/runs"),
    repeatable=False,
)
EVENTS = Operation[m.Page, m.Events](
    "events",
    "Read what happened in a run.",
    m.Page,
    m.Events,
    Access.ADMIN,
    ("unknown_run",),
    route=Route("GET", f"{_RUN}/events"),
    deadline_s=300,
)
INTENTS = Operation[m.Page, m.Intents](
    "intents",
    "Read what a run's participants asked for.",
    m.Page,
    m.Intents,
    Access.ADMIN,
    ("unknown_run",),
    route=Route("GET", f"{_RUN}/intents"),
    deadline_s=300,
)
ADD_EVENT = Operation[m.NewEvent, m.EventId](
    "add_event",
    "Record something that was seen from outside the coordinator.",
    m.NewEvent,
    m.EventId,
    Access.ADMIN,
    ("unknown_run",),
    route=Route("POST", f"{_RUN}/events"),
    repeatable=False,
)
PARKED = Operation[Nothing, m.ParkedMessages](
    "parked",
    "List the messages that used up their attempts.",
    Nothing,
    m.ParkedMessages,
    Access.ADMIN,
    ("unknown_run",),
    route=Route("GET", f"{_RUN}/parked"),
)
REQUEUE = Operation[m.Requeue, m.Recorded](
    "requeue",
    "Give a parked message a fresh set of attempts.",
    m.Requeue,
    m.Recorded,
    Access.ADMIN,
    ("unknown_run", "not_parked", "run_finished"),
    route=Route("POST", f"{_RUN}/parked/requeue"),
    repeatable=False,
)
FINISH = Operation[Nothing, m.Finished](
    "finish",
    "End a run. Its events and intents stay readable.",
    Nothing,
    m.Finished,
    Access.ADMIN,
    ("unknown_run",),
    route=Route("POST", f"{_RUN}/finish"),
)
