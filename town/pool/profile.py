"""A pool profile: the tasks, the workers that race for them, and the fault."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from protocol.records import Json
from town.base.places import locate
from town.modes import MODES, read_profile


class PoolProfile(Struct, frozen=True, forbid_unknown_fields=True):
    """Each worker calls `work(task)` for the tasks that it wins. Then the writer calls `report(tasks)`."""

    name: str
    tasks: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=200)]], Meta(min_length=1, max_length=500)
    ]
    source: str
    workers: Annotated[int, Meta(ge=1, le=16)] = 3
    description: str = ""
    fault: Literal["none", "kill_winner"] = "none"
    lease_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 30.0
    facts: Json | None = None
    """What `load` finds, by uri. Without it, the sample companies."""

    def __post_init__(self) -> None:
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is listed twice")
        if self.fault == "kill_winner" and self.workers < 2:
            raise ValueError("kill_winner needs a second worker to take over")


def find_profile(target: str) -> PoolProfile:
    """A bundled profile by name, or a file. Raises `InputError`."""
    return read_profile(locate(target, "pool profile", MODES["pool"].bundled()), "pool").convert(PoolProfile)
