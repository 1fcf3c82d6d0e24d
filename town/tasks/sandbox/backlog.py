"""What has been sent to one worker and not yet answered, and what that worker remembers."""

from __future__ import annotations

from collections import deque
from time import monotonic
from typing import Protocol

from town.tasks.sandbox.messages import Answer, Batch, Start, Update, encode
from town.tasks.sandbox.run import Run
from town.tasks.sandbox.state import AgentState

SLICE_S = 0.02
"""How long a batch may keep its later steps waiting."""

_REPLICA_BYTES = 2048
# Values take about ten times the room of their JSON, and most of the memory belongs to the running task.
_REMEMBERED_SHARE = 64


class Channel(Protocol):
    def send(self, data: bytes) -> None: ...

    def drain(self) -> None:
        """Pass on every reply that has arrived."""

    def kill(self) -> None: ...


class Lane:
    """One agent's unfinished runs. They go in order, on one worker at a time."""

    __slots__ = ("backlog", "key", "runs", "window")

    def __init__(self, key: int) -> None:
        self.key = key
        self.runs: deque[Run] = deque()
        self.backlog: Backlog | None = None
        self.window = 4
        """How many to send at once. Those behind one that needs a fact are sent in vain."""


class Backlog:
    def __init__(self, channel: Channel, memory_bytes: int) -> None:
        self.channel = channel
        self.sent: deque[Run] = deque()
        """The first is the one that is running."""
        self.suspended: set[Run] = set()
        self.answered: list[Run] = []
        """The suspended runs that can go on, and are not in `sent`."""
        self.batch = 0
        self.until_s = self.step_began_s = monotonic()
        self.held_up = False
        self.remembered_bytes = 0
        self._remembered_bytes_max = memory_bytes // _REMEMBERED_SHARE
        self._replicas: dict[int, tuple[int, int]] = {}
        """For each agent, its revision and how many of its programs have been sent."""
        self._dropped: list[int] = []

    def send(self, starting: list[Run]) -> None:
        """Resume the runs that have their answers, then start these."""
        forget = self.remembered_bytes > self._remembered_bytes_max
        if forget:
            self._replicas.clear()
            self.remembered_bytes = 0
        steps: list[Start | Answer] = [run.answer for run in self.answered if run.answer]
        updates = []
        for run in starting:
            agent = run.agent
            if self._replicas.get(agent.key) != (agent.revision, len(agent.programs)):
                updates.append(self._update(agent))
            steps.append(Start(agent.key, run.encoded, bool(agent.facts.stipulations or agent.packed)))
        self.batch += 1
        self.step_began_s = monotonic()
        self.until_s, self.held_up = self.step_began_s + SLICE_S, False
        data = encode(Batch(self.batch, self.until_s, forget, self._dropped, updates, steps)) + b"\n"
        if updates or self.answered:
            self.remembered_bytes += len(data)
        self.sent += self.answered + starting
        self.answered, self._dropped = [], []
        self.channel.send(data)

    def drop(self, run: Run) -> None:
        """Give up a suspended run, and the replica that has its half-finished work."""
        self.suspended.remove(run)
        if run in self.answered:
            self.answered.remove(run)
        self._dropped.append(run.agent.key)
        self._replicas.pop(run.agent.key, None)

    def _update(self, agent: AgentState) -> Update:
        revision, count = self._replicas.get(agent.key, (None, 0))
        self._replicas[agent.key] = agent.revision, len(agent.programs)
        if revision == agent.revision:
            return Update(agent.key, False, agent.programs[count:])
        self.remembered_bytes += _REPLICA_BYTES
        return Update(agent.key, True, agent.programs)
