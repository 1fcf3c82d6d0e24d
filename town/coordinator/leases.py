"""The one lease table, for a run's messages and a pool's tasks alike.

A key has at most one live lease. Each grant gets a fence that is never used again, so the work of a
holder that lost its lease can always be told from its successor's.
"""

import heapq
import math

from msgspec import Struct

# Released leases stay in the expiry heap until they are this many more than the live ones.
_SPENT_ENTRIES_MAX = 32


class Lease(Struct, array_like=True, gc=False):
    holder: str
    fence: str
    expires_at: float | None
    """None never expires."""


class Leases(Struct):
    salt: str = ""
    """Makes this table's fences differ from every other's."""
    granted: int = 0
    live: dict[str, Lease] = {}
    by_holder: dict[str, dict[str, None]] = {}
    expiries: list[tuple[float, str]] = []

    def next_fence(self) -> str:
        return f"fence-{self.salt}{self.granted:016x}"

    def grant(self, key: str, holder: str, fence: str, expires_at: float | None) -> None:
        assert key not in self.live, f"{key} would have two holders"
        self.granted += 1
        self.live[key] = Lease(holder, fence, expires_at)
        self.by_holder.setdefault(holder, {})[key] = None
        if expires_at is not None:
            heapq.heappush(self.expiries, (expires_at, key))

    def holds(self, key: str, fence: str, now: float) -> bool:
        lease = self.live.get(key)
        if lease is None or lease.fence != fence:
            return False
        return lease.expires_at is None or now < lease.expires_at

    def held_by(self, holder: str) -> dict[str, None]:
        """The keys, in the order of their grants."""
        return self.by_holder.get(holder, {})

    def renew(self, key: str, expires_at: float) -> None:
        self.live[key].expires_at = expires_at
        heapq.heappush(self.expiries, (expires_at, key))

    def release(self, key: str) -> None:
        holder = self.live.pop(key).holder
        held = self.by_holder[holder]
        del held[key]
        if not held:
            del self.by_holder[holder]

    def bring_forward(self, seconds: float) -> None:
        for lease in self.live.values():
            if lease.expires_at is not None:
                lease.expires_at -= seconds
        self._sort_expiries()

    def next_expiry(self) -> tuple[float, str]:
        """When the next lease lapses, and its key. The time is infinite if none will."""
        if len(self.expiries) > 2 * len(self.live) + _SPENT_ENTRIES_MAX:
            self._sort_expiries()
        while self.expiries:
            expires_at, key = self.expiries[0]
            if (lease := self.live.get(key)) is not None and lease.expires_at == expires_at:
                return expires_at, key
            heapq.heappop(self.expiries)
        return math.inf, ""

    def _sort_expiries(self) -> None:
        self.expiries = sorted(
            (lease.expires_at, key) for key, lease in self.live.items() if lease.expires_at is not None
        )
