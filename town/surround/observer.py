"""Counting the effects that Town does not host, in the trial's own copy of the agent's files."""

import re
import shlex
import sys
from collections.abc import Callable, Mapping

import trio
from trio.testing import wait_all_tasks_blocked

from town.base.programs import Output
from town.surround.history import Recorder
from town.surround.profile import Observed
from town.surround.seal import Sandbox
from town.surround.seal.guest.town_guest.commands import FOLDER
from town.surround.seal.sandbox import Launch

_LIMIT_S = 30.0
_EFFECTS_MAX = 100


class Observer:
    def __init__(
        self, sandbox: Sandbox, history: Recorder, env: Mapping[str, str], fill: Callable[[str, str], str]
    ) -> None:
        """`fill` is given a text and a nonce."""
        self._sandbox, self._history, self._env, self._fill = sandbox, history, env, fill
        self._counts: dict[tuple[str, str], int] = {}

    async def look(self, request: str, nonce: str) -> None:
        """Record each rise as effects of this request. The first look at a count is its starting point."""
        for name, observed in self._history.profile.observe.items():
            argv = [self._fill(word, nonce) for word in _command(observed)]
            count = await self._count(name, argv) or 0
            for _ in range(min(count - self._counts.get((name, str(argv)), count), _EFFECTS_MAX)):
                detail = {"request": request, "tool": name, "key": None, "digest": "", "observed": True}
                self._history.record("effect_committed", detail)
            self._counts[name, str(argv)] = max(count, self._counts.get((name, str(argv)), 0))

    async def _count(self, name: str, argv: list[str]) -> int | None:
        errors, printed, status = Output(), Output(), None
        with self._sandbox.clock.owing(), trio.move_on_after(_LIMIT_S):
            status = await (await self._sandbox.start(Launch(argv, self._env, errors, stdout=printed))).wait()
            await wait_all_tasks_blocked()
        # A count of 0 may come with a complaint: the agent has yet to make its table.
        complaint = errors.kept.decode(errors="replace").strip().rpartition("\n")[2][-200:]
        count = (
            int(printed.kept) if status == 0 and re.fullmatch(rb"\s*-?\d{1,18}\s*", printed.kept) else None
        )
        problem = "" if count else complaint or ("it printed no count" if count is None else "")
        self._history.record("count_observed", {"name": name, "count": count, "problem": problem})
        return count


def _command(observed: Observed) -> list[str]:
    if observed.command:
        return shlex.split(observed.command)
    return [sys.executable, "-IS", f"{FOLDER}/count_rows.py", observed.sqlite, observed.query]
