"""A pool profile: the tasks, the workers that race for them, and the fault."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from protocol.records import Json
from town.base.places import locate
from town.modes import MODES, read_profile


class Outage(Struct, frozen=True, forbid_unknown_fields=True):
    """How the source refuses one task's uri."""

    status: Literal[401, 404, 410, 429, 500, 502, 503, 504]
    times: Annotated[int, Meta(ge=1)] | None = None
    """Without it, until the workers have finished and the source is repaired."""
    retry_after_seconds: Annotated[float, Meta(gt=0, le=30)] | None = None

    @property
    def is_final(self) -> bool:
        return self.status in (401, 404, 410)

    def failures_under(self, attempts: int) -> int:
        return 1 if self.is_final else min(self.times or attempts, attempts)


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
    attempts: Annotated[int, Meta(ge=1, le=8)] = 5
    backoff_seconds: Annotated[float, Meta(ge=0, le=2)] = 1.0
    outages: dict[str, Outage] = {}
    """By task. Each strikes when `work` loads the uri that is spelled as the task is."""

    @property
    def doomed(self) -> list[str]:
        """The tasks that must be parked."""
        return [
            task
            for task, it in self.outages.items()
            if it.is_final or it.failures_under(self.attempts) == self.attempts
        ]

    def __post_init__(self) -> None:
        if len(set(self.tasks)) < len(self.tasks):
            raise ValueError("a task is listed twice")
        if not self.outages.keys() <= set(self.tasks):
            raise ValueError("an outage names a task that is not listed")
        if self.fault == "kill_winner" and (self.outages or self.attempts < 2):
            raise ValueError("kill_winner uses up an attempt, so it needs a second one, and no outages")
        if self.fault == "kill_winner" and self.workers < 2:
            raise ValueError("kill_winner needs a second worker to take over")


def find_profile(target: str) -> PoolProfile:
    """A bundled profile by name, or a file. Raises `InputError`."""
    return read_profile(locate(target, "pool profile", MODES["pool"].bundled()), "pool").convert(PoolProfile)
