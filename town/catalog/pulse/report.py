"""Availability and latency from a history. A name is only a label, so each URL keeps its own figures."""

from collections.abc import Collection
from statistics import median

from msgspec import Struct, structs

from town.base.percentiles import percentiles
from town.catalog.pulse.history import Endpoint, History, Probe

CHART_WIDTH = 16
LEGEND = "Chart: latency, oldest first; ! where some probes were down, x where all were."

_BARS = "▁▂▃▄▅▆▇█"


class Figures(Struct, frozen=True):
    name: str
    url: str
    endpoint: int
    current: bool
    """Whether this is the URL that the name was last probed at."""
    probes: int
    up: int
    availability: float
    latency_ms: dict[str, float]
    """`p50`, `p95` and `p99` by nearest rank, over the probes that were up. Empty if none was."""
    first_at: float
    last_at: float
    up_now: bool
    last_failure: str | None
    chart: str

    @property
    def percent(self) -> str:
        """Rounded down, so that only a perfect record shows as 100%."""
        return f"{self.up * 10_000 // self.probes / 100:g}%"


def summarise(history: History, names: Collection[str] | None = None) -> list[Figures]:
    """By name, and for each name the URL that was probed last comes first."""
    found = [
        _figures(endpoint, probes)
        for endpoint in history.endpoints()
        if (names is None or endpoint.name in names) and (probes := history.probes(endpoint))
    ]
    found.sort(key=lambda figures: (figures.name, -figures.last_at))
    return [
        structs.replace(figures, current=index == 0 or found[index - 1].name != figures.name)
        for index, figures in enumerate(found)
    ]


def _figures(endpoint: Endpoint, probes: list[Probe]) -> Figures:
    latencies = [probe.latency_ms for probe in probes if not probe.failure]
    return Figures(
        name=endpoint.name,
        url=endpoint.url,
        endpoint=endpoint.id,
        current=False,
        probes=len(probes),
        up=len(latencies),
        availability=len(latencies) / len(probes),
        latency_ms=percentiles(latencies),
        first_at=probes[0].at,
        last_at=probes[-1].at,
        up_now=not probes[-1].failure,
        last_failure=next((probe.failure for probe in reversed(probes) if probe.failure), None),
        chart=_chart(probes),
    )


def _chart(probes: list[Probe]) -> str:
    width = min(CHART_WIDTH, len(probes))
    slices = [probes[len(probes) * at // width : len(probes) * (at + 1) // width] for at in range(width)]
    ups = [[probe.latency_ms for probe in part if not probe.failure] for part in slices]
    tallest = max((median(up) for up in ups if up), default=0) or 1
    return "".join(
        _BARS[round(median(up) / tallest * (len(_BARS) - 1))] if len(up) == len(part) else "!" if up else "x"
        for part, up in zip(slices, ups, strict=True)
    )
