"""Requests and responses of a run's mailboxes."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

from protocol.grants import PinnedIdentity
from protocol.records import Event, Intent, Json

Name = Annotated[str, Meta(min_length=1, max_length=512)]
AckStatus = Literal["received", "processed", "rejected", "retryable", "failed"]
ACK_STATUSES: tuple[str, ...] = get_args(AckStatus)
NOTIFY_WAIT_S_MAX = 30.0
LEASE_S_MAX = 86_400.0
WINDOW_MAX = 4096
ATTEMPTS_MAX = 5


class RunProfile(Struct, frozen=True, kw_only=True):
    """What the coordinator reads of a profile. It keeps the rest without looking."""

    name: Name
    task: Json = {}
    roles: Annotated[dict[Name, Name], Meta(min_length=1)]
    """Each participant's role, by name."""
    capabilities: dict[str, list[str]] = {}
    fault: str = "none"
    faults: list[Any] = []
    lease_seconds: Annotated[float, Meta(gt=0, le=LEASE_S_MAX)] = 5.0
    attempts_max: Annotated[int, Meta(ge=1)] = ATTEMPTS_MAX
    """After this many unfinished attempts, a message is parked."""


class CreateRun(Struct, frozen=True):
    profile: Json
    identities: dict[str, PinnedIdentity] | None = None
    subject: str | None = None
    """Whose wake-up or ack is dropped. Without it: a seller's wake-up, and anyone's ack."""


class RunCreated(Struct, frozen=True):
    run_id: str
    join_tokens: dict[str, str]


class Join(Struct, frozen=True, omit_defaults=True):
    """Give the token, or the three grant fields."""

    name: Name
    token: str | None = None
    grant: Json | None = None
    grant_signature: str = ""
    session_proof: str = ""


class RunInfo(Struct, frozen=True):
    run_id: str
    task: Json
    roles: dict[str, str]
    lease_seconds: float


class Joined(Struct, frozen=True):
    session: str
    participant_id: str
    run: RunInfo


class Participant(Struct, frozen=True):
    name: str
    role: str
    capabilities: list[str]


class Send(Struct, frozen=True, gc=False):
    message_id: Name
    to: Name
    kind: Name
    body: Json


class Accepted(Struct, frozen=True, gc=False):
    message_id: str
    accepted_at: float
    replay: bool


class Notify(Struct, frozen=True):
    wait: float = 0.0
    """Seconds to wait for a hint, at most 30."""


class Hint(Struct, frozen=True):
    hint: bool


class Claim(Struct, frozen=True, gc=False):
    message_id: str
    kind: str
    body: Json
    sender: str = field(name="from")
    attempt: int
    fence: str
    lease_expires_at: float
    duplicate: bool


class Ack(Struct, frozen=True, gc=False):
    message_id: Name
    fence: Name
    status: Annotated[str, Meta(description=f"One of {', '.join(ACK_STATUSES)}.")]
    note: Json = {}


class Recorded(Struct, frozen=True):
    recorded: bool


class SendMany(Struct, frozen=True):
    items: list[Send]


class AckMany(Struct, frozen=True):
    items: list[Ack]


class Refusals(Struct, frozen=True):
    refused: dict[int, Json]
    """The error of each item that was refused, by its position. The others succeeded."""


class ClaimMany(Struct, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=WINDOW_MAX)] = 1
    wait: float = 0.0
    """Seconds to wait if there is no work, at most 30."""
    acks: list[Ack] = []
    """Recorded first, in the same write."""


class Claims(Struct, frozen=True):
    claims: list[Claim]
    refused: dict[int, Json]
    """The error of each ack that was refused, by its position."""


class Renew(Struct, frozen=True):
    message_id: Name
    fence: Name


class Renewed(Struct, frozen=True):
    lease_expires_at: float


class Subscribe(Struct, frozen=True):
    consumer: Name
    """Names this process. A later connection under the same name is sent the claims that it still holds."""
    window: Annotated[int, Meta(ge=1, le=WINDOW_MAX)] = 1
    """How many claims it may hold at once."""


class Heartbeat(Struct, frozen=True):
    heartbeat_s: float
    """Send `ping` whenever this long has passed with nothing sent."""


class NewEvent(Struct, frozen=True):
    observer: Name
    kind: Name
    subject: Name
    detail: Json = {}


class EventId(Struct, frozen=True):
    event_id: str


class Page(Struct, frozen=True):
    after: Annotated[int, Meta(ge=0)] = 0
    """How many records to pass over."""
    limit: Annotated[int, Meta(ge=1)] | None = None


class Events(Struct, frozen=True):
    events: list[Event]


class Intents(Struct, frozen=True):
    intents: list[Intent]


class ParkedMessage(Struct, frozen=True):
    message_id: str
    to: str
    kind: str
    attempts: int


class ParkedMessages(Struct, frozen=True):
    parked: list[ParkedMessage]


class Requeue(Struct, frozen=True):
    message_id: Name


class Finished(Struct, frozen=True):
    finished: bool
