"""The small town in which a layer is put through its contract."""

from __future__ import annotations

from collections.abc import Callable

from town.lab.errors import Denied
from town.lab.faults import Drop
from town.lab.layers import DEFAULT_LAYERS, STOCK_LAYERS
from town.lab.layers.interfaces import Envelope
from town.lab.recorder import MemorySink
from town.lab.scenario import AgentEntry, Scenario
from town.lab.world import World

SCENARIO = Scenario(
    name="contract",
    agents=[AgentEntry("ann", "any"), AgentEntry("bob", "any"), AgentEntry("eve", "any")],
    faults=[Drop(kind="doomed")],
    redact_fields=["pin"],
)


class Broken(Exception):
    pass


class Fixture:
    """A town of ann, bob and eve, with 1,000 cents each and stock layers all round the one under test."""

    def __init__(self, layer: str, plugin: type) -> None:
        self._sink = MemorySink()
        self.world = World(SCENARIO, self._sink, guarded=True)
        self.world.build_layers(
            {name: STOCK_LAYERS[name][stock] for name, stock in DEFAULT_LAYERS.items()} | {layer: plugin}
        )
        for entry in SCENARIO.agents:
            self.world.layers.identity.create(entry.name)
            self.world.layers.payments.open_account(entry.name, 1000)

    def require(self, holds: object, promise: str) -> None:
        if not holds:
            raise Broken(promise)

    def refuses(self, what: str, operation: Callable[..., object], *args: object) -> None:
        try:
            operation(*args)
        except Denied:
            return
        raise Broken(f"{what} raises Denied")

    def emitted(self, kind: str, subject: str, /, **detail: object) -> None:
        self.world.recorder.flush()
        events = (event for event in self._sink.events() if (event.kind, event.subject) == (kind, subject))
        self.require(
            any(detail.items() <= event.detail.items() for event in events),
            f"it emits {kind} about {subject} with {detail}",
        )

    def arrivals(self) -> list[Envelope]:
        found = []
        for item in self.world.timeline.until(1000):
            if isinstance(item, Envelope):
                found.append(item)
            else:
                item()
        return found
