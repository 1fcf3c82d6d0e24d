"""What the daemon asks of an account. Each call brings the limits that its node was started with."""

from msgspec import Struct

from protocol.operations import Nothing, Operation
from protocol.tasks import Admitted, Counts
from town.coordinator.admissions import Offer
from town.coordinator.internal import internal
from town.tasks.sandbox.state import AgentState, Change

CONNECTION_LEASE_S = 60.0


class Open(Struct, frozen=True):
    agent: str
    stamp: str | None
    agents_max: int


class Opened(Struct, frozen=True):
    stamp: str
    state: AgentState


class Borrow(Struct, frozen=True):
    agent: str
    agents_max: int


class Save(Struct, frozen=True):
    counts: Counts
    agent: str = ""
    read_stamp: str | None = None
    """That of the copy which the tasks ran on. None if they never reached one."""
    stamp: str = ""
    changes: list[Change] = []
    bytes_max: int = 0


class Import(Struct, frozen=True):
    agent: str
    offer: Offer
    agents_max: int
    bytes_max: int
    bytes_to_come: int = 0
    """In the later parts of the same transcript."""


class TakeRoom(Struct, frozen=True):
    pool_id: str
    size: int
    pools_max: int
    bytes_max: int
    spare: int = 0
    """Taken as well, if there is plenty."""


class GiveRoom(Struct, frozen=True):
    pool_id: str
    size: int | None
    """None is all of it."""


class Draw(Struct, frozen=True):
    tokens: int
    rate: float
    burst: int


class Drawn(Struct, frozen=True):
    tokens: int
    next_in_s: float
    """When the bucket will next hold a token."""


class Connection(Struct, frozen=True):
    name: str
    connections_max: int = 0


OPEN: Operation[Open, Opened | None] = internal(
    "open", "Read an agent, unless the caller's stamp is current. A new name makes one.", Open, Opened | None
)
BORROW: Operation[Borrow, AgentState] = internal(
    "borrow", "Read an agent's key and functions. A new name makes one.", Borrow, AgentState
)
SAVE: Operation[Save, bool] = internal(
    "save", "Meter tasks and keep what they learnt. False if their copy was out of date.", Save, bool
)
IMPORT: Operation[Import, Admitted] = internal("import", "Give an agent what is new.", Import, Admitted)
POOLS: Operation[Nothing, dict[str, int]] = internal("pools", "The bytes in each.", Nothing, dict[str, int])
TAKE_ROOM: Operation[TakeRoom, int] = internal(
    "take_room", "Count bytes in a pool, and say how many.", TakeRoom, int
)
GIVE_ROOM: Operation[GiveRoom, None] = internal("give_room", "Stop counting them.", GiveRoom, None)
DRAW: Operation[Draw, Drawn] = internal("draw", "Take up to so many tokens from the bucket.", Draw, Drawn)
CONNECT: Operation[Connection, None] = internal(
    "connect", "Take or renew a connection's lease.", Connection, None
)
DISCONNECT: Operation[Connection, None] = internal("disconnect", "End that lease.", Connection, None)
