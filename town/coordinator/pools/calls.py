"""What the daemon asks of a pool, beside the operations that it passes on as they came."""

from functools import lru_cache

import msgspec
from msgspec import Struct

from protocol import pools as p
from protocol import tasks as t
from protocol.operations import Nothing, Operation
from protocol.transcripts import Fact
from town.coordinator.admissions import Offer
from town.coordinator.internal import internal

FETCH_SILENCE_S = 3.0
"""A fetcher that has not been heard from for so long gives way to another that wants its uri."""
FETCH_LEASE_S = 120.0
"""With no such rival it keeps its lease this long, so that a pause does not waste what it fetched."""
UNADOPTED = "unadopted"
"""The refusal of a pool that is older than owners. It never leaves the daemon."""


class Member(Struct, frozen=True, array_like=True):
    """A pool's caller."""

    identity: str
    owner: str
    goes_anywhere: bool = False
    may_found: bool = True

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


@lru_cache(maxsize=1024)
def member_of(caller: str) -> Member:
    return msgspec.json.decode(caller, type=Member)


class Adopt(Struct, frozen=True):
    owners: dict[str, str]
    """Of each key that has written to the pool, and of the founder."""


class NewInvitation(Struct, frozen=True):
    invitation_hash: str
    valid_s: float


class Presented(Struct, frozen=True):
    invitation_hash: str


class Stored(Struct, frozen=True):
    """What a write added."""

    added: int
    size: int
    conflicts: list[str] = []
    expired: list[str] = []


class Completion(Struct, frozen=True):
    status: t.TaskStatus
    replayed: bool


class Take(Struct, frozen=True):
    agent: str
    lease_s: float
    needs_function: bool


class AwaitWork(Struct, frozen=True):
    needs_function: bool
    forever: bool


class WantFetch(Struct, frozen=True):
    uri: str
    fetcher: str
    """Unique to one attempt, so it serves as the fence."""
    fresh: bool = False
    patient: bool = True
    """Otherwise it is told that another is fetching, in place of waiting."""


class Loaded(Struct, frozen=True):
    fact: Fact | None
    """None is the right to fetch it, unless `busy`."""
    ttl_s: float | None = None
    busy: bool = False


class EndFetch(Struct, frozen=True):
    want: WantFetch
    found: Fact | None


class FetchEnd(Struct, frozen=True):
    kept: bool
    earlier: Fact | None = None


class Fetches(Struct, frozen=True):
    wants: list[WantFetch]


class Names(Struct, frozen=True):
    names: list[str]


class Stipulations(Struct, frozen=True):
    facts: list[Fact]
    ttl_s: float | None


ADOPT: Operation[Adopt, None] = internal("adopt", "Give an old pool its owner and its guests.", Adopt, None)
REFUND: Operation[Nothing, dict[str, int]] = internal(
    "refund", "Take the bytes that each identity has got back.", Nothing, dict[str, int]
)
INVITE: Operation[NewInvitation, float] = internal(
    "new_invitation", "Say when it ends.", NewInvitation, float
)
JOIN: Operation[Presented, p.Membership] = internal("presented", "Become a guest.", Presented, p.Membership)
DELETE: Operation[Nothing, list[str] | None] = internal(
    "delete", "Empty the pool, and name its writers. None if there is no pool.", Nothing, list[str] | None
)
ADD: Operation[p.AddTasks, Stored] = internal("add", "Queue what is new or changed.", p.AddTasks, Stored)
TAKE: Operation[Take, p.Next] = internal("take", "Claim the first open task.", Take, p.Next)
AWAIT_WORK: Operation[AwaitWork, None] = internal(
    "await_work",
    "Wait until taking is worth a try. It claims nothing, so a caller may give up.",
    AwaitWork,
    None,
)
WITHOUT_FUNCTION: Operation[Nothing, int] = internal(
    "without_function", "Count the unfinished tasks that the town cannot run.", Nothing, int
)
COMPLETE: Operation[t.CompleteTask, Completion] = internal(
    "complete", "Mark a task done, and say whether it already was.", t.CompleteTask, Completion
)
MERGE: Operation[Offer, Stored] = internal("merge", "Keep what is new.", Offer, Stored)
STIPULATIONS: Operation[Names, Stipulations] = internal(
    "stipulations", "Those that it has.", Names, Stipulations
)
WANT_FETCH: Operation[WantFetch, Loaded] = internal(
    "want_fetch", "Wait for the fact, or else win the right to fetch it.", WantFetch, Loaded
)
KEEP_FETCHING: Operation[Fetches, None] = internal("keep_fetching", "Renew those rights.", Fetches, None)
END_FETCH: Operation[EndFetch, FetchEnd] = internal(
    "end_fetch", "Give up that right, and learn the fact if another came first.", EndFetch, FetchEnd
)
