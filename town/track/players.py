"""Participants whose life Town owns: programs, and agents hosted in its own process."""

import signal
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence

import trio

from actors import Actor, ProcessGroup
from protocol.records import Json
from town.agents.clients import open_link_client
from town.agents.main import Play
from town.agents.ticket import Ticket
from town.base.errors import UserFacingError
from town.base.programs import Output, open_program
from town.track.daemon import RunDaemon

RESTART_ME = 3
"""A program that exits with this code is started again, once."""
_CANNOT_RUN = 126

Record = Callable[[str, str, Json], Awaitable[object]]


class Player(ABC):
    def __init__(self) -> None:
        self.output = Output()
        self.started = trio.Event()
        self.killed = False
        self.asked_for_restart = False

    @abstractmethod
    async def play(self, ticket: Ticket, daemon: RunDaemon) -> int:
        """Run one life, and return its exit code."""

    def kill(self) -> None:
        self.killed = True


class Program(Player):
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], stdin: bytes = b"") -> None:
        super().__init__()
        self._argv = argv
        self._env = env
        self._stdin = stdin
        self._group: ProcessGroup | None = None

    async def play(self, ticket: Ticket, daemon: RunDaemon) -> int:
        env = {**self._env, **ticket.environment()}
        try:
            async with open_program(self._argv, env, self.output, stdin=self._stdin) as group:
                self._group = group
                self.started.set()
                return await group.leader.wait()
        except OSError as error:
            self.output.add(f"town: the program cannot be run: {error.strerror}\n".encode())
            return _CANNOT_RUN
        finally:
            self._group = None
            self.started.set()

    def kill(self) -> None:
        super().kill()
        if self._group is not None:
            self._group.kill()


class Hosted(Player):
    """It speaks the WebSocket protocol over a link in memory. A kill cancels it wherever it stands."""

    def __init__(self, play: Play) -> None:
        super().__init__()
        self._play = play
        self._life = trio.CancelScope()

    async def play(self, ticket: Ticket, daemon: RunDaemon) -> int:
        self._life = trio.CancelScope()
        self.started.set()
        try:
            with self._life:
                async with open_link_client(daemon.dial) as client:
                    await self._play(client, ticket)
                return 0
        except UserFacingError as error:
            self.output.add(f"town: {error}\n".encode())
            return 1
        except Exception:
            self.output.add(traceback.format_exc().encode())
            return 1
        return -signal.SIGKILL

    def kill(self) -> None:
        super().kill()
        self._life.cancel()


class Died(Exception):
    """Tells the supervisor to start a participant again."""


class Participant(Actor[None, None]):
    """Each instance is one life of a player, on the record from its start to its end."""

    def __init__(self, player: Player, ticket: Ticket, daemon: RunDaemon, record: Record) -> None:
        self._player = player
        self._ticket = ticket
        self._daemon = daemon
        self._record = record

    async def run(self) -> None:
        player, name = self._player, self._ticket.name
        if self.ref.restarts:
            await self._record("participant_restarted", name, {})
        exit_code = await player.play(self._ticket, self._daemon)
        killed, player.killed = player.killed, False
        if not killed:
            if exit_code != RESTART_ME or player.asked_for_restart:
                await self._record("participant_exited", name, {"exit_code": exit_code})
                return
            player.asked_for_restart = True
        await self._record("participant_crashed", name, {"exit_code": exit_code, "killed_by_town": killed})
        await self._daemon.fence_off(name)
        raise Died
