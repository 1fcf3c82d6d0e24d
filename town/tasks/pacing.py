"""A rate limit on one origin, which every node of a town shares."""

from collections.abc import Awaitable, Callable
from typing import Literal

import trio
from msgspec import Struct, field

from protocol.operations import Operation
from town.coordinator.internal import internal
from town.coordinator.leases import Leases
from town.coordinator.machine import Machine, handles
from town.coordinator.scopes import Scopes


class PaceState(Struct):
    booking: Leases = field(default_factory=Leases)
    """One lease, which ends at the next free moment."""
    version: Literal[1] = 1


class Booked(Struct, frozen=True, array_like=True, tag="booked"):
    until: float

    def apply(self, state: PaceState, at: float) -> None:
        state.booking = Leases()
        state.booking.grant("", "", "", self.until)


class Book(Struct, frozen=True):
    """Ask for the next free moment. It is booked only if it comes within `patience_s`."""

    gap_s: float
    """How long the origin is then left alone."""
    patience_s: float
    pause: bool = False
    """Book nothing, but let nobody start for `gap_s` from now."""


BOOK: Operation[Book, float] = internal("book", "Say how long to wait.", Book, float)

Pace = Callable[[str, Book], Awaitable[float]]
"""Takes an origin."""


class PaceMachine(Machine[PaceState]):
    kind = "origin"
    state_type = PaceState
    fact_type = Booked
    keeps_history = False

    @handles(BOOK)
    def book(self, _caller: str, request: Book) -> float:
        booking = self.state.booking
        wait_s = max(booking.next_expiry()[0] - self.now, 0.0) if booking.live else 0.0
        if request.pause:
            self.record(Booked(self.now + max(wait_s, request.gap_s)))
        elif request.gap_s and wait_s <= request.patience_s:
            self.record(Booked(self.now + wait_s + request.gap_s))
        return wait_s


def shared_pace(scopes: Scopes) -> Pace:
    return lambda origin, request: scopes.call(PaceMachine, origin, BOOK, request)


def local_pace() -> Pace:
    """The same rules, for one process and with no store."""
    machines: dict[str, PaceMachine] = {}

    async def pace(origin: str, request: Book) -> float:
        machine = machines.get(origin) or machines.setdefault(origin, PaceMachine(origin))
        machine.now = trio.current_time()
        machine.unwritten.clear()
        return machine.book("", request)

    return pace
