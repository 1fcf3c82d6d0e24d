"""Whose turn it is to write a scope that several nodes serve, as read from its log.

A node that loses a race for the next entry has to rebuild its state, which is slow if the state is
large. So it first appends an entry with no facts, whose number is its ticket, and decides only once the
earlier tickets are served. This only saves work: safety rests on the conditional append alone.
"""

import math

import trio

PATIENCE_S = 0.5
"""How long each ticket ahead is waited for. Its node may be dead or paused."""
# A writer without a ticket may be deciding its next batch, and learns of the queue only when it writes.
_GRACE_S = 0.1


class Turns:
    def __init__(self) -> None:
        self.tickets: list[int] = []
        self._moved_at = -math.inf
        self._grace_ends_at = -math.inf

    def note_ticket(self, ticket: int) -> None:
        if not self.tickets:
            self._moved_at = trio.current_time()
        self.tickets.append(ticket)

    def note_served(self, up_to: int) -> None:
        self.tickets = [ticket for ticket in self.tickets if ticket > up_to]
        self._moved_at, self._grace_ends_at = trio.current_time(), -math.inf

    def note_writer_without_ticket(self) -> None:
        self._grace_ends_at = trio.current_time() + _GRACE_S

    def starts_at(self, ticket: int) -> float:
        """When the ticket's turn starts, if the log stays as it is."""
        return max(self._moved_at + PATIENCE_S * self.tickets.index(ticket), self._grace_ends_at)
