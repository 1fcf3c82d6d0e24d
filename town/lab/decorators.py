"""Marking a class or a function as a plugin. Nothing is registered until a run's `Catalog` gathers it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from msgspec import Struct, StructMeta

from town.agents.api import Agent
from town.base.text import unknown
from town.lab.layers import unknown_layer
from town.lab.layers.interfaces import INTERFACES

if TYPE_CHECKING:
    from town.lab.invariants import Trace

T = TypeVar("T")

_MARKS = "__town_plugin__"


class DoesNotFit(TypeError):
    """A plugin lacks what its place requires."""


@dataclass(frozen=True)
class Invariant:
    check: Callable[[Trace], str | None]
    mark: Literal["safety", "progress"]
    reads: frozenset[str] | None


@dataclass(frozen=True)
class Measure:
    take: Callable[[Trace], float | None]
    unit: str
    reads: frozenset[str] | None


def register(layer: str, plugin_id: str) -> Callable[[type[T]], type[T]]:
    """Offer a class as a plugin for a layer. Raises `DoesNotFit`, naming the method."""

    def decorate(plugin: type[T]) -> type[T]:
        if layer not in INTERFACES:
            raise DoesNotFit(unknown_layer(layer))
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
    _require_name("role", name)

    def decorate(agent: type[T]) -> type[T]:
        if not (isinstance(agent, type) and issubclass(agent, Agent)):
            raise DoesNotFit(f"the role {name} must be a subclass of town.Agent.")
        _require_call(agent, f"{agent.__name__}()", 0)
        if not isinstance(getattr(agent, "Config", Struct), StructMeta):
            raise DoesNotFit(f"{agent.__name__}.Config must be a subclass of msgspec.Struct.")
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
    _require_name("invariant", name)

    def decorate(check: Callable[[Trace], str | None]) -> Callable[[Trace], str | None]:
        if mark not in ("safety", "progress"):
            raise DoesNotFit(unknown("mark", mark, ("safety", "progress")))
        _require_call(check, f"{check.__name__}(trace)", 1)
        return _mark(check, "invariant", name, Invariant(check, mark, _kinds(reads)))

    return decorate


def measure(
    name: str, *, unit: str = "", reads: Iterable[str] | None = None
) -> Callable[[Callable[[Trace], float | None]], Callable[[Trace], float | None]]:
    """Add a number to each run, taken by a function of the `Trace`. None means that this run has none."""
    _require_name("measure", name)

    def decorate(take: Callable[[Trace], float | None]) -> Callable[[Trace], float | None]:
        _require_call(take, f"{take.__name__}(trace)", 1)
        return _mark(take, "measure", name, Measure(take, str(unit), _kinds(reads)))

    return decorate


def _kinds(reads: Iterable[str] | None) -> frozenset[str] | None:
    return None if reads is None else frozenset([reads] if isinstance(reads, str) else reads)


def _require_name(decorator: str, name: object) -> None:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise DoesNotFit(f'@{decorator} needs a name: write @{decorator}("NAME").')


def _require_call(function: Any, wanted: str, arguments: int) -> None:
    if inspect.iscoroutinefunction(function):
        raise DoesNotFit(f"{wanted} must be a plain `def`, not `async def`.")
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError as error:
        raise DoesNotFit(f"Town calls {wanted}, which does not fit: {error}.") from None


def _mark(target: T, place: str, name: str, plugin: object) -> T:
    setattr(target, _MARKS, [*marks_of(target), (place, name, plugin)])
    return target


def marks_of(target: object) -> list[tuple[str, str, object]]:
    """The place, name and plugin of each mark of its own. A subclass inherits none."""
    return list(getattr(target, "__dict__", {}).get(_MARKS, ()))
