"""Warm starts: one run notes the libraries that it imports, and a template imports them once and forks."""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import os
import random
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder

from . import imports
from .orders import END_OF_LOG, Order, become_agent, send, serve
from .settings import SETTINGS

CONTROL = 3
"""The template's descriptor for Town's orders."""

_FOLLOW_S = 0.01
_forever: list[object] = []
_forever.append(_forever)  # A frozen cycle is never freed.


def begin() -> None:
    role, _, log = os.environ.pop("TOWN_WARM").partition(":")
    if not _is_the_command():
        return
    if role == "learn":
        imports.listeners.append(_Log(log).note)
    else:
        _serve_as_template(log)


def _is_the_command() -> bool:
    """Any other wrapper may do work of its own, which a forked trial would miss."""
    leader = os.getsid(0)
    with open(f"/proc/{leader}/comm") as file:
        return leader == os.getpid() or (leader == os.getppid() and file.read() == "uv\n")


def _library(name: str) -> str | None:
    """Where a top-level module is, unless it is the agent's own code."""
    spec = PathFinder.find_spec(name)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return (
        place if place and ("-packages/" in place or place.startswith(os.path.dirname(os.__file__))) else None
    )


class _Log:
    def __init__(self, path: str) -> None:
        self._file = open(path, "a", buffering=1)  # noqa: SIM115 - for the life of the process
        self._env = dict(os.environ)
        self._libraries: dict[str, str | None] = {}

    def note(self, name: str) -> None:
        top, changed = name.partition(".")[0], {}
        if top not in self._libraries:
            self._libraries[top] = _library(top)
            # A library may read a variable that the agent set just before importing it.
            changed = dict(os.environ.items() - self._env.items())
            self._env.update(changed)
        self._file.write(json.dumps([name, self._libraries[top], changed]) + "\n")


def _serve_as_template(log: str) -> None:
    from . import linux

    town, given = socket.socket(fileno=CONTROL), dict(os.environ)
    time.sleep(_FOLLOW_S)  # The first sleep opens a pipe of the clock's, which no library is to blame for.
    before = _held()
    libraries: list[str] = []
    atexit.register(_spare, libraries)  # First, so that it runs last.
    libraries += _import_all(log)
    _build_deferred_models()
    if extra := [what for what, count in _held().items() if count > before[what]]:
        send(town, {"error": f"importing its libraries leaves {extra[0]}"})
        os._exit(0)
    generators = [it for it in gc.get_objects() if type(it) is random.Random]
    gc.freeze()
    send(town, {})

    def enter_pids(_order: Order, descriptors: list[int]) -> bool:
        linux.call("setns", descriptors[-4], 0)  # It takes effect in the next child.
        return True

    order, descriptors = serve(town, enter_pids)
    for namespace in descriptors[-3:]:
        linux.call("setns", namespace, 0)
    for namespace in descriptors[-4:]:
        os.close(namespace)
    linux.give_up_power()
    become_agent(order, descriptors[:-4])
    os.environ.update(order["env"].items() - given.items() - {("PATH", order["env"].get("PATH"))})
    SETTINGS.update(json.loads(os.environ["TOWN_SEAL"]))
    sys.argv[:] = [word.replace(*order["nonces"]) for word in sys.argv]
    for generator in generators:
        generator.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()


def _import_all(log: str) -> list[str]:
    """Returns the modules that came from installed packages."""
    places: dict[str, str | None] = {}
    # `python -m` runs its module afresh, and a `__main__` would run now.
    words = getattr(sys, "orig_argv", [])
    skipped = words[words.index("-m") + 1] if "-m" in words[:-1] else ""
    for name, place, changed in map(json.loads, _followed(log)):
        os.environ.update(changed)
        top = name.partition(".")[0]
        if top not in places:
            places[top] = _library(top)
        if place and place == places[top] and name != skipped and not name.endswith("__main__"):
            with suppress(Exception):  # The clean run may have tried it in vain too.
                importlib.import_module(name)
    installed = {top for top, place in places.items() if place and "-packages/" in place}
    return [name for name in sys.modules if name.partition(".")[0] in installed]


def _build_deferred_models() -> None:
    """The vendors' SDKs build their Pydantic models at first use, which would be in each trial."""
    unseen = [sys.modules["pydantic"].BaseModel] if "pydantic.main" in sys.modules else []
    while unseen:
        unseen += (model := unseen.pop()).__subclasses__()
        if getattr(model, "model_config", {}).get("defer_build"):
            with suppress(Exception):  # Then it fails at first use, as it would have.
                model.model_rebuild()


def _spare(libraries: list[str]) -> None:
    """Python empties each listed module as it exits, and a fork would copy every library's memory for that.

    The others must still be emptied, to close the agent's files. They are, if they are held.
    """
    _forever.extend(sys.modules.values())
    for name in libraries:
        sys.modules.pop(name, None)


def _followed(log: str) -> Iterator[str]:
    """Its lines as the clean run writes them, so that the two import side by side."""
    with open(log) as file:
        line = ""
        while (line := line + file.readline()) != END_OF_LOG:
            if line.endswith("\n"):
                yield line
                line = ""
            else:
                time.sleep(_FOLLOW_S)


def _held() -> dict[str, int]:
    """What a fork would lose, or share between trials."""
    return {"a thread running": threading.active_count(), "a file open": len(os.listdir("/proc/self/fd"))}
