"""The synchronous state machine of one scope, such as a run's inboxes or a pool's claims.

A handler decides, and changes the state only by `record`ing facts. The shard appends those facts to
the scope's log before any caller hears an answer, and rebuilds the state from them after a restart.
So a fact's `apply` must depend on nothing but the fact, the state and the time that it is given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from msgspec import Struct, structs

from protocol.envelopes import Call
from protocol.operations import Operation
from protocol.refusals import Refused
from town.coordinator.leases import Leases

S = TypeVar("S", bound=Struct)
H = TypeVar("H", bound=Callable[..., Any])


class Fact(Protocol):
    def apply(self, state: Any, at: float, /) -> None: ...


class ClockSetBack(Struct, frozen=True, array_like=True, tag="clocksetback"):
    """Any log may hold this fact. Each lease keeps the time that it had left."""

    seconds: float

    def apply(self, state: Struct, at: float) -> None:
        for field in structs.astuple(state):
            if isinstance(field, Leases):
                field.bring_forward(self.seconds)


class NeedsEntries(BaseException):
    """A handler that has changed nothing yet needs old facts. It is run again with them in `recalled`."""

    def __init__(self, numbers: set[int]) -> None:
        self.numbers = numbers


@dataclass(frozen=True)
class Wait:
    """A handler's answer for "not yet". It is asked again whenever the machine wakes the topic."""

    topic: str


def handles(operation: Operation[Any, Any]) -> Callable[[H], H]:
    """Mark a method `(self, caller: str, request)`, which returns the response or raises `Refused`."""

    def mark(handler: H) -> H:
        handler.operation = operation  # type: ignore[attr-defined]
        return handler

    return mark


class Machine(Generic[S]):
    kind: ClassVar[str]
    """The first part of its scopes' names in the store."""
    state_type: ClassVar[Any]
    """A struct that can be built with no arguments. Encoded, it is the snapshot."""
    fact_type: ClassVar[Any]
    """A union of tagged structs."""
    keeps_history: ClassVar[bool] = True
    """False lets the entries that a snapshot covers be deleted."""
    erasing_facts: ClassVar[tuple[type, ...]] = ()
    """Facts that delete a user's data. After one, the store keeps nothing of the scope but its state."""
    _handlers: ClassVar[dict[str, tuple[Callable[[Call], Any], Callable[..., Any]]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        marked = [method for name in dir(cls) if hasattr(method := getattr(cls, name, None), "operation")]
        cls._handlers = {method.operation.name: (method.operation.read, method) for method in marked}  # type: ignore[union-attr,misc]

    def __init__(self, name: str, state: S | None = None) -> None:
        self.name = name
        self.state: S = self.state_type() if state is None else state
        self.now = 0.0
        self.unwritten: list[Fact] = []
        self.woken: set[str] = set()
        self.recalled: dict[int, tuple[float, list[Any]]] = {}
        """For each number asked for, the time and facts of the first entry from there on that has any."""

    def handle(self, caller: str, call: Call) -> Any:
        """The response to a call, or a `Wait`. Facts recorded before a `Refused` stand."""
        read, handler = self._handlers[call.op]
        try:
            request = read(call)
        except Refused as refusal:
            self.on_unreadable(caller, call, refusal)
            raise
        return handler(self, caller, request)

    def record(self, fact: Fact) -> None:
        fact.apply(self.state, self.now)
        self.unwritten.append(fact)

    def on_unreadable(self, caller: str, call: Call, refusal: Refused) -> None:
        """A chance to record a call whose arguments were refused."""

    def on_entry(self, seq: int) -> None:
        """The facts that follow are in the first entry with facts from `seq` on. All earlier are stored."""

    def on_time(self) -> None:
        """Record what has fallen due by `self.now`. It runs before each batch of calls."""

    def due_at(self) -> float:
        """When `on_time` next has something to do."""
        return math.inf

    def is_spent(self) -> bool:
        """True if no more calls are expected, so the scope need not stay in memory."""
        return False
