"""What one node is doing now. Counts are the node's own, since it started."""

from typing import Annotated

from msgspec import Meta, Struct


class StatusQuery(Struct, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=10_000, description="The most actors, and runs, to list.")] = 200


class ActorStatus(Struct, frozen=True):
    path: list[str]
    """Its supervisors' names from the root down, and then its own."""
    state: str
    restarts: int
    mailbox: int | None
    """How many messages wait. A supervisor has no mailbox."""


class LiveRun(Struct, frozen=True):
    run_id: str
    profile: str
    participants: list[str]
    events: int
    waiting: int
    leased: int
    parked: int


class Status(Struct, frozen=True, kw_only=True):
    version: str
    store: str
    uptime_s: float
    draining: bool
    calls: int
    connections: int
    """Open WebSockets."""
    agents: int
    """Agents that ran a task here lately, and so are in memory."""
    tasks_running: int
    crashes: int
    """Of the coordinator's shards. One is not restarted: its next call starts another from the log."""
    actor_count: int
    actors: list[ActorStatus]
    """In tree order. Past the limit, those with the deepest mailboxes and most restarts are listed."""
    run_count: int
    runs: list[LiveRun]
    """Unfinished runs that are in memory, or that left it in the last hour with a message outstanding."""
