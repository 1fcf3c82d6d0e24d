"""Operations of a run that only the daemon and the Track's runner call."""

import math

from msgspec import Struct

from protocol import mailbox as m
from protocol.operations import Nothing, Operation


class Open(Struct, frozen=True):
    run: m.CreateRun
    token_hashes: dict[str, str]


class Pull(Struct, frozen=True):
    consumer: str
    window: int
    resume: bool = False
    """Answer at once, with the claims that this consumer already holds."""


class Revoke(Struct, frozen=True):
    name: str


OPEN = Operation[Open, None](
    "open", "Give a new run its profile and seats.", Open, None, request_bytes_max=64 << 20
)
PULL = Operation[Pull, list[m.Claim]](
    "pull",
    "Wait for work, and claim as much as the window has room for.",
    Pull,
    list[m.Claim],
    permission="claim",
    deadline_s=math.inf,
    waits=True,
)
AWAIT_WORK = Operation[Nothing, None](
    "await_work", "Wait until there is something to claim.", Nothing, None, deadline_s=math.inf, waits=True
)
ROUSE = Operation[Nothing, None]("rouse", "Look for work whose wake-up was lost.", Nothing, None)
REVOKE = Operation[Revoke, list[m.Renew]](
    "revoke", "End a dead participant's leases, and name them.", Revoke, list[m.Renew]
)
