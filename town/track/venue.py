"""What a Track run needs from the daemon. `town.server.venue` provides it, from the layer above."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from actors import Link
from protocol import mailbox as m
from town.coordinator.scopes import Scopes
from town.evidence.evaluators.track.profile import TrackProfile


@dataclass(frozen=True)
class Booking:
    run_id: str
    profile: TrackProfile
    store: Path
    killers: Mapping[str, Callable[[], None]]
    """How to kill each participant whose process Town owns."""
    network: bool


class Venue(Protocol):
    """A private daemon for one run, which injects the profile's faults."""

    @property
    def url(self) -> str:
        """It takes connections at once, and answers them after `open_doors`."""

    @property
    def scopes(self) -> Scopes: ...

    async def create_run(self, request: m.CreateRun) -> m.RunCreated: ...

    async def open_doors(self) -> None:
        """Load the web server. That is slow, so participants are started first."""

    def dial(self) -> AbstractAsyncContextManager[Link]:
        """A connection to the run that stays in memory."""

    async def fence_off(self, name: str) -> None:
        """End a dead participant's leases, and present each dead fence, which must be refused."""


OpenVenue = Callable[[Booking], AbstractAsyncContextManager[Venue]]
