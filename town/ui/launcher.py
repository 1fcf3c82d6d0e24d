"""Carrying out actions. Each gets a process, so no run can hold up the screen or outlive it."""

import asyncio
import os
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from protocol.records import Stage
from town.base.errors import InputError
from town.ui import kiosk
from town.ui.actions import PASTED, Action
from town.ui.child import STAGES_MARK

_STOP_GRACE_S = 8.0
_LINE_BYTES_MAX = 1 << 20


@dataclass(frozen=True)
class Watcher:
    on_stages: Callable[[list[Stage]], object] = lambda stages: None
    on_line: Callable[[str], object] = lambda line: None
    """Given each line of the command's stderr, which is where it says why it could not answer."""


class Launcher:
    """The only way from a screen to the system. With `rules`, it keeps a visitor to `folder`."""

    def __init__(self, folder: Path, rules: kiosk.Kiosk | None = None) -> None:
        self.folder = folder
        self.rules = rules
        self._actions = 0

    async def perform(self, action: Action, watcher: Watcher = Watcher()) -> bytes:
        """The command's JSON, or nothing if it gave none. Raises `InputError`.

        If cancelled, it returns only once the command and its children have ended.
        """
        environment = await self._admit(action)
        with _saved(action) as saved:
            if action.pasted is not None:
                say = watcher.on_line
                watcher = replace(
                    watcher, on_line=lambda line: say(line.replace(saved.argument, "the pasted document"))
                )
            command, *rest = saved.words()
            argv = [sys.executable, "-P", "-m", "town.ui.child", command, "--json", *rest]
            try:
                child = await asyncio.create_subprocess_exec(
                    *argv,
                    cwd=self.folder,
                    env=environment,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    limit=_LINE_BYTES_MAX,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise InputError(f"the command cannot be started: {error}.") from None
            following = asyncio.ensure_future(_follow(child, watcher))
            try:
                async with asyncio.timeout(kiosk.ACTION_S if self.rules else None):
                    return await asyncio.shield(following)
            except TimeoutError:
                raise InputError(f"this kiosk stops an action after {kiosk.ACTION_S} s.") from None
            finally:
                await _end(child, following)

    async def _admit(self, action: Action) -> dict[str, str] | None:
        if self.rules is None:
            return None
        self._actions += 1
        if self._actions > kiosk.ACTIONS_MAX:
            raise InputError(
                f"a visit to this kiosk ends after {kiosk.ACTIONS_MAX} actions. Start a new one."
            )
        return await asyncio.to_thread(self.rules.admit, action, self.folder)


@contextmanager
def open_launcher(rules: kiosk.Kiosk | None) -> Iterator[Launcher]:
    """A user works in the current folder. A visitor gets an empty one, which is deleted afterwards."""
    if rules is None:
        yield Launcher(Path.cwd())
        return
    with tempfile.TemporaryDirectory(prefix="town-visit-") as folder:
        yield Launcher(Path(folder), rules)


@contextmanager
def _saved(action: Action) -> Iterator[Action]:
    if action.pasted is None:
        yield action
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, PASTED).write_text(action.pasted, "utf-8", "replace")
        yield replace(action, argument=str(Path(folder, PASTED)))


async def _follow(child: Process, watcher: Watcher) -> bytes:
    assert child.stdout
    assert child.stderr
    answer = asyncio.ensure_future(child.stdout.read())
    while not child.stderr.at_eof():
        with suppress(ValueError):  # A plugin printed an endless line, or our mark.
            line = await child.stderr.readline()
            if line.startswith(STAGES_MARK):
                watcher.on_stages(msgspec.json.decode(line[1:], type=list[Stage]))
            elif line.strip():
                watcher.on_line(line.decode(errors="replace").rstrip())
    await child.wait()
    return await answer


async def _end(child: Process, following: asyncio.Future[bytes]) -> None:
    assert child.stdin
    child.stdin.close()
    await asyncio.wait([following], timeout=_STOP_GRACE_S)
    if not following.done():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        following.cancel()
