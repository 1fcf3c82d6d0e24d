"""What one identity may use. Every node of a town should be started with the same values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TenantLimits:
    rate: float = 50_000.0
    """Calls a second."""
    burst: int = 100_000
    connections: int = 2_000
    agents: int = 10_000
    pools: int = 10_000
    stored_bytes: int = 256 << 20
    parallel_agents: int = 8
    """How many of its agents may be computing at once on one node."""
    calls_in_flight: int = 4096
    """On one node."""
    task_timeout_s: float = 10.0
    """For a task that names no timeout."""
    task_timeout_s_max: float = 60.0
    """The most that a task may ask for. It is also the default for one that a model must write."""

    def timeout_s(self, asked_s: float | None, *, authoring: bool = False) -> float:
        most_s = max(self.task_timeout_s, self.task_timeout_s_max)
        return min(asked_s or (most_s if authoring else self.task_timeout_s), most_s)


@dataclass(frozen=True)
class SpendLimits:
    """Prices are dollars per million tokens, and caps are dollars a day."""

    input_price: float = 0.0
    output_price: float = 0.0
    key_cap: float | None = None
    total_cap: float | None = None
