"""A child process and everything that it starts, ended together."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import trio


class Leader(Protocol):
    """The first process of a group."""

    @property
    def pid(self) -> int: ...

    @property
    def returncode(self) -> int | None: ...

    @property
    def stdin(self) -> trio.abc.SendStream | None: ...

    @property
    def stdout(self) -> trio.abc.ReceiveStream | None: ...

    async def wait(self) -> int: ...


class ProcessGroup:
    def __init__(self, leader: Leader) -> None:
        self.leader = leader
        self._ended = False

    @classmethod
    async def start(cls, argv: Sequence[str], **popen_options: Any) -> ProcessGroup:
        """Raises `OSError` if the program cannot be run. The caller must `end` the group."""
        with trio.CancelScope(shield=True):
            leader = await trio.lowlevel.open_process(argv, start_new_session=True, **popen_options)
        return cls(leader)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    async def end(self, grace_s: float = 0.0) -> int:
        """Ask the group to stop, kill it after `grace_s`, and return the leader's exit status.

        It is not cancellable, so no process outlives a cancelled caller.
        """
        with trio.CancelScope(shield=True):
            if grace_s:
                self._signal(signal.SIGTERM)
                with trio.move_on_after(grace_s):
                    await self.leader.wait()
            self.kill()
            self._ended = True
            await self.leader.wait()
        assert self.leader.returncode is not None
        return self.leader.returncode

    def _signal(self, number: int) -> None:
        if self._ended:
            return  # Its id may belong to another group by now.
        # macOS answers PermissionError for a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.leader.pid, number)
