"""The plugins of one run: finding and loading them, and telling when their code is at fault."""

from __future__ import annotations

import inspect
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Set
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from actors import Stalled, watchdog
from protocol.canonical import digest
from town.base.errors import InputError
from town.base.files import read_limited
from town.lab.decorators import DoesNotFit, Measure, marks_of
from town.lab.errors import describe
from town.lab.layers import STOCK_LAYERS
from town.lab.layers.interfaces import INTERFACES
from town.lab.roles import STOCK_ROLES

ENTRY_POINT_GROUP = "town.plugins"
LOAD_TIMEOUT_S = 20.0
_SOURCE_BYTES_MAX = 32 << 20


@dataclass(frozen=True)
class Culprit:
    layer: str | None
    """As `payments=mine.v1`, if the code is a layer's."""
    where: str


class Catalog:
    """The plugins that one run may name: Town's own, installed ones, and those of the files given."""

    def __init__(self) -> None:
        self.places: dict[str, dict[str, Any]] = {layer: dict(stock) for layer, stock in STOCK_LAYERS.items()}
        self.places |= {"role": dict(STOCK_ROLES), "invariant": {}, "measure": {}}
        self.files: dict[Path, str] = {}
        """Each file that was loaded, and its digest."""
        self.sources: dict[tuple[str, str], str] = {}
        self.standing_invariants: list[str] = []
        """Those that apply without being named: all but the installed ones."""
        self.measures: dict[str, Measure] = {}
        """Those of all but installed packages, which would otherwise change every run's trace."""
        self.code_files: set[str] = set()
        self._searched_installed = False

    def add(self, plugins: Iterable[object], source: str, *, installed: bool = False) -> int:
        """Take the decorated classes and functions among `plugins`, and return how many there were."""
        marks = [(mark, found) for found in plugins for mark in marks_of(found)]
        for (place, name, plugin), found in marks:
            if self.places[place].setdefault(name, plugin) is not plugin:
                owner = self.sources.get((place, name), "Town")
                raise InputError(
                    f"{source}: {owner} already has the {place} {name}. Give yours another name."
                )
            self.sources[place, name] = source
            if place == "invariant" and not installed:
                self.standing_invariants.append(name)
            if place == "measure" and not installed:
                self.measures[name] = self.places[place][name]
            self.code_files.add(getattr(sys.modules.get(found.__module__), "__file__", None) or "")
        return len(marks)

    def unnamed(self, keys: Set[str]) -> Set[str]:
        """The keys that neither a plugin's source has, nor a module that it imports from its own folder."""
        if not keys or "" in self.code_files:  # One from a notebook has no file to read.
            return set()
        folders = set(map(os.path.dirname, self.code_files))
        # The script that runs a sweep names its settings too.
        modules = [
            it for name, it in list(sys.modules.items()) if inspect.ismodule(it) and name != "__main__"
        ]
        for file in self.code_files | {vars(module).get("__file__") or "" for module in modules}:
            if os.path.dirname(file) in folders:
                with suppress(OSError):
                    keys = keys - set(re.findall(r"[\w-]+", Path(file).read_text(errors="replace")))
        return keys

    def load_file(self, path: Path) -> None:
        """Run a plugin file. Raises `InputError`."""
        if (resolved := path.resolve()) in self.files:
            return
        source = read_limited(path, _SOURCE_BYTES_MAX)
        self.files[resolved] = digest(source)
        module = ModuleType(f"town_plugin_{self.files[resolved][-12:]}")
        module.__file__ = filename = str(resolved)
        sys.modules[module.__name__] = module
        self.code_files.add(filename)
        if str(resolved.parent) not in sys.path:
            sys.path.append(str(resolved.parent))  # For the modules beside it.
        try:
            with self.watch(LOAD_TIMEOUT_S, lambda: None):
                exec(_compiled(source, filename), vars(module))
        except (Exception, SystemExit, Stalled) as error:
            lines = [
                line
                for frame, line in traceback.walk_tb(error.__traceback__)
                if frame.f_code.co_filename == filename
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            problem = (
                f"still loading after {LOAD_TIMEOUT_S:g} s."
                if isinstance(error, Stalled)
                else describe(error)
            )
            if isinstance(error, ModuleNotFoundError) and error.name == "nandatown":
                problem = (
                    "it is written for NANDA Town. Import from town.lab, as docs/how-to/migrating.md says."
                )
            raise InputError(
                f"{path}, line {line}: {error if isinstance(error, DoesNotFit) else problem}"
            ) from None
        if not self.add(vars(module).values(), path.name):
            raise InputError(
                f"{path}: it holds no plugin. Mark one with @register, @role, @invariant or @measure."
            )

    def load_installed(self) -> None:
        """Take what installed packages offer. This is slow, so it waits until a name is missing."""
        if self._searched_installed:
            return
        self._searched_installed = True
        from importlib.metadata import entry_points

        for entry in entry_points(group=ENTRY_POINT_GROUP):
            try:
                found = entry.load()
            except Exception as error:
                raise InputError(
                    f"the installed plugin {entry.value} cannot be loaded: {describe(error)}"
                ) from None
            self.add(
                vars(found).values() if isinstance(found, ModuleType) else [found],
                entry.value,
                installed=True,
            )

    def find(self, place: str, name: str) -> Any:
        """The plugin, or None."""
        if name not in self.places[place]:
            self.load_installed()
        return self.places[place].get(name)

    def watch(
        self, limit_s: float, progress: Callable[[], object], clock: Callable[[], float] = time.monotonic
    ) -> AbstractContextManager[None]:
        """Raise `Stalled` in plugin code that holds the process for this long."""
        if not self.code_files:
            return nullcontext()
        # A script may both define plugins and start the run. Its frames lie under all code, Trio's too.
        callers = {frame for frame, _ in traceback.walk_stack(inspect.currentframe())}

        def runs_for_a_plugin(frame: FrameType) -> bool:
            return any(it not in callers and self._is_plugin(it) for it, _ in traceback.walk_stack(frame))

        return watchdog(limit_s, progress, runs_for_a_plugin, clock=clock)

    def blame(self, error: BaseException) -> Culprit | None:
        """The innermost plugin code that the error came through."""
        frames = [
            (frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if self._is_plugin(frame)
        ]
        if not frames:
            return None
        code, line = frames[-1][0].f_code, frames[-1][1]
        selves = {type(frame.f_locals.get("self")) for frame, _ in frames}
        layers = [
            f"{place}={name}"
            for place, name in self.sources
            if place in INTERFACES and self.places[place][name] in selves
        ]
        return Culprit(
            next(iter(layers), None), f"{code.co_qualname} ({Path(code.co_filename).name}, line {line})"
        )

    def explain(self, error: BaseException) -> str:
        culprit = self.blame(error)
        return describe(error) + (f" in {culprit.where}" if culprit else "")

    def _is_plugin(self, frame: FrameType) -> bool:
        return frame.f_code.co_filename in self.code_files


@lru_cache(maxsize=16)
def _compiled(source: bytes, filename: str) -> CodeType:
    """A search runs each file anew for each trial."""
    return compile(source, filename, "exec", dont_inherit=True)


def summary(plugin: object) -> str:
    return (plugin.__doc__ or "").strip().partition("\n")[0]
