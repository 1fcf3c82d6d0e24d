"""What a Track run is asked to do, and how its record describes that."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from protocol.records import Json
from town.agents.connectors import Connector
from town.base.errors import InputError
from town.base.text import unknown
from town.evidence.rerun import flags, rerun_config
from town.track.loading import Found

Wire = Literal["memory", "ws", "http"]

TIMEOUT_S = 45.0
PATIENCE_S = 20.0


@dataclass(frozen=True)
class Plan:
    found: Found
    agents: Mapping[str, Connector] = field(default_factory=dict)
    """By participant name. The others are played as the profile says."""
    wire: Wire = "ws"
    """How Town's own agents reach the town. A user's agent picks for itself."""
    identity: bool = False
    model: str | None = None
    timeout_s: float | None = None
    """With none, the run gets `default_timeout_s`, and also ends once nothing has happened for a while."""
    default_timeout_s: float = TIMEOUT_S
    patience_s: float = PATIENCE_S
    """Unless a timeout was given, a run in which nothing happens for this long is ended."""

    def __post_init__(self) -> None:
        for name in self.agents:
            if name not in self.found.profile.roles:
                raise InputError(unknown("participant", name, self.found.profile.roles))

    @property
    def total_s(self) -> float:
        return self.timeout_s or self.default_timeout_s

    def connector(self, name: str) -> Connector:
        return self.agents.get(name) or Connector(self.found.profile.runtimes.get(name, "scripted"))

    @property
    def subject(self) -> str:
        """Whom the mailbox faults are aimed at: the seller, unless only the buyer is the user's."""
        buyer, seller = self.found.profile.player("buyer"), self.found.profile.player("seller")
        only_buyer = self.connector(seller).kind == "scripted" != self.connector(buyer).kind
        return buyer if only_buyer else seller

    def rerun(self) -> Json:
        """The run's `rerun_command`. Commands and URLs may hold secrets, so they must be given again."""
        file = self.found.file
        # An absolute path would put the user's home in a bundle that is shared.
        target = (file.name if file.is_absolute() else str(file)) if file else self.found.profile.name
        words = ["run", target]
        inputs = [f"{file.name} (this bundle's profile.json is a copy)"] if file else []
        for name, connector in self.agents.items():
            words += ["--agent", f"{name}={connector.public}"]
            inputs += [f"{name}'s {connector.placeholder}"] if connector.placeholder else []
        has_model = any(self.connector(name).kind == "llm" for name in self.found.profile.roles)
        model = self.model or (has_model and os.environ.get("TOWN_MODEL"))
        inputs += [
            name for name in ("TOWN_MODEL_URL", "TOWN_MODEL_KEY") if has_model and os.environ.get(name)
        ]
        wire = self.wire != "ws" and self.wire
        words += flags(
            {"--wire": wire, "--identity": self.identity, "--model": model, "--timeout": self.timeout_s}
        )
        return rerun_config(words, inputs)
