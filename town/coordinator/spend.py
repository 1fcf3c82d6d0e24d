"""What models have cost today, for each identity and in all. Amounts are millionths of a dollar.

A reservation counts as spent until it is settled. So parallel calls cannot pass a cap together, and one
whose node died stays counted for the rest of the day.
"""

import math
from typing import Literal

from msgspec import Struct

from protocol.operations import Operation
from protocol.refusals import Refused
from town.coordinator.internal import internal
from town.coordinator.machine import Machine, handles

SPEND = "all"

_DAY_S = 86400


class SpendState(Struct):
    day: int = 0
    total: int = 0
    by_identity: dict[str, int] = {}
    version: Literal[1] = 1


class Spent(Struct, frozen=True, array_like=True, tag="spent"):
    identity: str
    amount: int
    """Negative for the unused part of a reservation."""

    def apply(self, state: SpendState, at: float) -> None:
        state.total += self.amount
        state.by_identity[self.identity] = state.by_identity.get(self.identity, 0) + self.amount


class NewDay(Struct, frozen=True, array_like=True, tag="newday"):
    day: int

    def apply(self, state: SpendState, at: float) -> None:
        if self.day > state.day:  # A clock that is set back gives no fresh allowance.
            state.total, state.by_identity = 0, {}
        state.day = self.day


class Reserve(Struct, frozen=True):
    amount: int
    key_cap: int | None
    total_cap: int | None


class Reservation(Struct, frozen=True):
    day: int
    amount: int


class Settle(Struct, frozen=True):
    reservation: Reservation
    used: int


RESERVE: Operation[Reserve, Reservation] = internal(
    "reserve", "Set aside the most that a call can cost.", Reserve, Reservation
)
SETTLE: Operation[Settle, None] = internal("settle", "Replace that with what it did cost.", Settle, None)


class SpendMachine(Machine[SpendState]):
    """Each caller is an identity. Days are those of UTC."""

    kind = "spend"
    state_type = SpendState
    fact_type = Spent | NewDay
    keeps_history = False

    @handles(RESERVE)
    def reserve(self, identity: str, request: Reserve) -> Reservation:
        state = self.state
        if (today := int(self.now // _DAY_S)) != state.day:
            self.record(NewDay(today))
        caps = {"key": (state.by_identity.get(identity, 0), request.key_cap)}
        for whose, (spent, cap) in (caps | {"town": (state.total, request.total_cap)}).items():
            if cap is not None and spent + request.amount > cap:
                reason = (
                    f"Asking the model could cost ${request.amount / 1e6:.4f}, which would pass the "
                    f"{whose}'s daily spend cap. Known functions, and tasks with source, still run."
                )
                wait_s = math.ceil((today + 1) * _DAY_S - self.now)
                raise Refused("spend_cap_reached", reason, cap=whose, retry_after_s=wait_s)
        self.record(Spent(identity, request.amount))
        return Reservation(today, request.amount)

    @handles(SETTLE)
    def settle(self, identity: str, request: Settle) -> None:
        if request.reservation.day == self.state.day:
            self.record(Spent(identity, request.used - request.reservation.amount))
