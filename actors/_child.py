"""The life cycle that actors and supervisors share, since either can be supervised.

    DOWN --start--> RUNNING --report--> FAILING --halt--> DOWN --close--> CLOSED

A child never restarts itself. It reports, and its supervisor makes every other move.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import Enum
from typing import TYPE_CHECKING

import trio

from actors._policy import Restart

if TYPE_CHECKING:
    from actors._supervisor import Supervisor


class State(Enum):
    DOWN = "down"
    RUNNING = "running"
    FAILING = "failing"
    CLOSED = "closed"


class Child(ABC):
    __slots__ = ("_closed", "_leaving", "_parent", "_restart", "name", "restarts", "state")

    def __init__(self, name: str, parent: Supervisor | None, restart: Restart) -> None:
        self.name = name
        self.state = State.DOWN
        self.restarts = 0
        self._parent = parent
        self._restart = restart
        self._leaving = False
        self._closed: trio.Event | None = None

    async def stop(self) -> None:
        """End for good, after queued messages have had `shutdown_s` to finish.

        It is not cancellable, and any number of tasks may call it. An actor that ends itself uses `exit`.
        """
        with trio.CancelScope(shield=True):
            if self._parent is None or self._leaving or self.state is State.RUNNING:
                # No recovery has hold of it, so it can wind down without making its siblings wait.
                await self._leave()
            else:
                async with self._parent._changing:
                    await self._leave()

    async def wait_closed(self) -> None:
        """Return once this has ended for good: stopped, or exited and not to be restarted."""
        if self.state is not State.CLOSED:
            if self._closed is None:
                self._closed = trio.Event()
            await self._closed.wait()

    @abstractmethod
    async def _start(self) -> None: ...

    @abstractmethod
    async def _halt(self) -> None:
        """End the running instance, if any. Queued messages stay for the next one."""

    @abstractmethod
    async def _retire(self) -> None:
        """Finish what is queued, and halt for good."""

    async def _leave(self) -> None:
        """Retire and close. Later callers wait for the first."""
        if self._leaving:
            await self.wait_closed()
            return
        self._leaving = True
        await self._retire()
        self.state = State.CLOSED
        if self._parent is not None:
            self._parent._children.pop(self, None)
        if self._closed is not None:
            self._closed.set()

    def _report(self, error: BaseException | None) -> None:
        """Tell the supervisor of a crash or, with no error, a normal exit. Only the first counts."""
        if self.state is State.RUNNING and self._parent is not None:
            self.state = State.FAILING
            self._parent._child_ended(self, error)
