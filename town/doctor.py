"""The checks of `town doctor`. Each returns what it found, or raises with the cause and the fix."""

import importlib.metadata
import importlib.util
import platform
import shlex
import sqlite3
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

from protocol.records import Stage
from town.base.errors import CheckFailed, UserFacingError
from town.base.places import home
from town.version import __version__

_CHECK_S = 60
_EXTRAS = {"postgres": "asyncpg", "redis": "redis"}


async def _install() -> str:
    if any(importlib.metadata.distributions(name="town")):
        raise CheckFailed("An unrelated package named town is installed too. Run: pip uninstall town")
    return f"Town {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"


async def _home() -> str:
    folder = home()
    with tempfile.TemporaryFile(dir=folder):
        mode = folder.stat().st_mode
    if mode & 0o022:
        raise CheckFailed(f"Other users can replace your keys. Run: chmod 700 {shlex.quote(str(folder))}")
    return f"{folder} can be written, and only by you."


async def _store() -> str:
    from town.coordinator.stores import open_store

    with tempfile.TemporaryDirectory(dir=home()) as scratch:
        async with open_store(str(Path(scratch, "doctor.db"))):
            return f"SQLite {sqlite3.sqlite_version} made a store there."


async def _sandbox() -> str:
    from town.tasks.sandbox.pool import open_sandbox
    from town.tasks.sandbox.state import AgentState

    async with open_sandbox(workers=1) as sandbox:
        outcome = await sandbox.run(AgentState.new(), "main", source="fn main():\n  D 6 * 7\n")
    if outcome.value != 42:
        raise CheckFailed(f"A worker did not compute 6 * 7: {outcome.error or outcome.value}")
    return "A worker process ran an ATL program."


async def _run() -> str:
    from town.evidence.verify import verify
    from town.track.loading import find_profile
    from town.track.plan import Plan
    from town.track.runner import run_track

    with tempfile.TemporaryDirectory() as out:
        bundle = await run_track(Plan(find_profile("quote-crash-restart")), Path(out))
        if (verdict := verify(bundle.path).require().result.verdict) != "passed":
            raise CheckFailed(f"The default run came out {verdict}. For its stages, run: town run")
    return "An agent was killed and restarted over loopback, and the signed bundle verifies."


async def _model() -> str:
    from town.agents.models.choice import choose_model

    choice = choose_model()
    host = choice.dependency().get("host")
    return f"{choice.name} at {host}, which was not called." if host else f"{choice.name}, which is built in."


_CHECKS: dict[str, Callable[[], Awaitable[str]]] = {
    "install": _install,
    "home": _home,
    "store": _store,
    "sandbox": _sandbox,
    "run": _run,
    "model": _model,
}


async def check_up() -> list[Stage]:
    return [*[await _try(name, check) for name, check in _CHECKS.items()], *map(_extra, _EXTRAS)]


async def _try(name: str, check: Callable[[], Awaitable[str]]) -> Stage:
    note = f"No answer in {_CHECK_S} s."
    try:
        with trio.move_on_after(_CHECK_S):
            return Stage(name, "passed", [], await check())
    except (UserFacingError, OSError) as error:
        note = str(error)
    except Exception as error:  # A broken install can raise anything, and the other checks still help.
        note = repr(error)
    return Stage(name, "failed", [], note)


def _extra(name: str) -> Stage:
    if importlib.util.find_spec(_EXTRAS[name]):
        return Stage(name, "passed", [], "The driver is installed.")
    return Stage(name, "not_tested", [], f"Optional. To use it: pip install 'agent-town[{name}]'")
