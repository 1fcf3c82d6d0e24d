"""Plugins: layers, roles and invariants. Decorators only mark them; each run gathers its own `Catalog`."""

from __future__ import annotations

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from actors import Stalled, watchdog
from town.agents.api import Agent
from town.base.documents import read_limited
from town.base.errors import InputError
from town.base.text import unknown
from town.lab.layers import STOCK_LAYERS
from town.lab.layers.interfaces import INTERFACES
from town.lab.roles import STOCK_ROLES

if TYPE_CHECKING:
    from town.lab.invariants import Trace

T = TypeVar("T")

ENTRY_POINT_GROUP = "town.plugins"
LOAD_TIMEOUT_S = 20.0
_SOURCE_BYTES_MAX = 32 << 20
_MARKS = "__town_plugin__"


class DoesNotFit(TypeError):
    """A plugin lacks what its place requires."""


@dataclass(frozen=True)
class Invariant:
    check: Callable[[Trace], str | None]
    mark: Literal["safety", "progress"]
    reads: frozenset[str] | None


def register(layer: str, plugin_id: str) -> Callable[[type[T]], type[T]]:
    """Offer a class as a plugin for a layer. Raises `DoesNotFit`, naming the method."""

    def decorate(plugin: type[T]) -> type[T]:
        if layer not in INTERFACES:
            raise DoesNotFit(unknown("layer", layer, INTERFACES))
        _require_call(plugin, f"{plugin.__name__}(world)", 1)
        for name, model in vars(INTERFACES[layer]).items():
            if not name.startswith("_"):
                parameters = list(inspect.signature(model).parameters)
                wanted = f"{name}({', '.join(parameters)})"
                if not callable(method := getattr(plugin, name, None)):
                    raise DoesNotFit(f"{plugin_id} does not fit the {layer} layer: add the method {wanted}.")
                bound = isinstance(inspect.getattr_static(plugin, name), staticmethod | classmethod)
                _require_call(method, f"{plugin.__name__}.{wanted}", len(parameters) - bound)
        return _mark(plugin, layer, plugin_id, plugin)

    return decorate


def role(name: str) -> Callable[[type[T]], type[T]]:
    """Offer an `Agent` class as a role. Its `Config`, if it has one, is a msgspec struct of its settings."""

    def decorate(agent: type[T]) -> type[T]:
        if not (isinstance(agent, type) and issubclass(agent, Agent)):
            raise DoesNotFit(f"the role {name} must be a subclass of town.Agent.")
        _require_call(agent, f"{agent.__name__}()", 0)
        for method in dir(agent):
            is_turn = method.startswith(("handle_", "timer_")) or method in vars(Agent)
            if (
                is_turn
                and not method.startswith("_")
                and not inspect.iscoroutinefunction(getattr(agent, method))
            ):
                raise DoesNotFit(f"{agent.__name__}.{method} must be `async def`.")
        return _mark(agent, "role", name, agent)

    return decorate


def invariant(
    name: str, *, mark: Literal["safety", "progress"] = "safety", reads: Iterable[str] | None = None
) -> Callable[[Callable[[Trace], str | None]], Callable[[Trace], str | None]]:
    """Add a stage, judged by a function of the `Trace`. `reads` limits the kinds of event kept for it."""

    def decorate(check: Callable[[Trace], str | None]) -> Callable[[Trace], str | None]:
        if mark not in ("safety", "progress"):
            raise DoesNotFit(unknown("mark", mark, ("safety", "progress")))
        _require_call(check, f"{check.__name__}(trace)", 1)
        kinds = None if reads is None else frozenset([reads] if isinstance(reads, str) else reads)
        return _mark(check, "invariant", name, Invariant(check, mark, kinds))

    return decorate


def _require_call(function: Any, wanted: str, arguments: int) -> None:
    if inspect.iscoroutinefunction(function):
        raise DoesNotFit(f"{wanted} must be a plain `def`, not `async def`.")
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError as error:
        raise DoesNotFit(f"Town calls {wanted}, which does not fit: {error}.") from None


def _mark(target: T, place: str, name: str, plugin: object) -> T:
    setattr(target, _MARKS, [*vars(target).get(_MARKS, ()), (place, name, plugin)])
    return target


@dataclass(frozen=True)
class Culprit:
    layer: str | None
    """As `payments=mine.v1`, if the code is a layer's."""
    where: str


class Catalog:
    """The plugins that one run may name: Town's own, installed ones, and those of the files given."""

    def __init__(self) -> None:
        self.places: dict[str, dict[str, Any]] = {layer: dict(stock) for layer, stock in STOCK_LAYERS.items()}
        self.places |= {"role": dict(STOCK_ROLES), "invariant": {}}
        self.files: dict[Path, str] = {}
        """Each file that was loaded, and its digest."""
        self.sources: dict[tuple[str, str], str] = {}
        self.standing_invariants: list[str] = []
        """Those that apply without being named: all but the installed ones."""
        self._code_files: set[str] = set()
        self._searched_installed = False

    def add(self, plugins: Iterable[object], source: str, *, installed: bool = False) -> int:
        """Take the decorated classes and functions among `plugins`, and return how many there were."""
        marks = [
            (mark, found) for found in plugins for mark in getattr(found, "__dict__", {}).get(_MARKS, ())
        ]
        for (place, name, plugin), found in marks:
            if self.places[place].setdefault(name, plugin) is not plugin:
                owner = self.sources.get((place, name), "Town")
                raise InputError(
                    f"{source}: {owner} already has the {place} {name}. Give yours another name."
                )
            self.sources[place, name] = source
            if place == "invariant" and not installed:
                self.standing_invariants.append(name)
            self._code_files.add(getattr(sys.modules.get(found.__module__), "__file__", None) or "")
        return len(marks)

    def load_file(self, path: Path) -> None:
        """Run a plugin file. Raises `InputError`."""
        if (resolved := path.resolve()) in self.files:
            return
        source = read_limited(path, _SOURCE_BYTES_MAX)
        self.files[resolved] = digest = f"sha256:{hashlib.sha256(source).hexdigest()}"
        module = ModuleType(f"town_plugin_{digest[-12:]}")
        module.__file__ = filename = str(resolved)
        sys.modules[module.__name__] = module
        self._code_files.add(filename)
        if str(resolved.parent) not in sys.path:
            sys.path.append(str(resolved.parent))  # For the modules beside it.
        try:
            with self.watch(LOAD_TIMEOUT_S, lambda: None):
                exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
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
                problem = "it is written for NANDA Town. Import from town.lab, as docs/migrating.md says."
            raise InputError(
                f"{path}, line {line}: {error if isinstance(error, DoesNotFit) else problem}"
            ) from None
        if not self.add(vars(module).values(), path.name):
            raise InputError(f"{path}: it holds no plugin. Mark one with @register, @role or @invariant.")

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

    def watch(self, limit_s: float, progress: Callable[[], object]) -> AbstractContextManager[None]:
        """Raise `Stalled` in plugin code that holds the process for this long."""
        if not self._code_files:
            return nullcontext()
        # A script may both define plugins and start the run. Its frames lie under all code, Trio's too.
        callers = {frame for frame, _ in traceback.walk_stack(inspect.currentframe())}

        def runs_for_a_plugin(frame: FrameType) -> bool:
            return any(it not in callers and self._is_plugin(it) for it, _ in traceback.walk_stack(frame))

        return watchdog(limit_s, progress, runs_for_a_plugin)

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
        return frame.f_code.co_filename in self._code_files


def describe(error: BaseException) -> str:
    """One bounded line."""
    return " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())[:300]


def summary(plugin: object) -> str:
    return (plugin.__doc__ or "").strip().partition("\n")[0]
