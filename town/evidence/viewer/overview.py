"""What a run too big to read comes to: events over time, by kind and by agent, and who sent what to whom."""

import re
from collections import Counter

from protocol.records import Event, Json

_BARS_MAX = 80
_ROWS_MAX = 12
_OFFSET_S_MAX = 1e15
_SENDINGS = ("message_sent", "message_accepted")
_CRASH = re.compile("crashed|killed|_error$")
_FAULT = re.compile(
    "^fault_(injected|fired)|partition|drop|duplicat|delayed|corrupt|reordered|_lied|suppressed|paused|expired|rejected|refused|denied"
    "|invalid|failed|parked|withheld|unverified|unparseable|disconnected|cut_short|^grant_required|^stray_|^stale_"
)


def tone_of(kind: str) -> str:
    """Plugins record kinds of their own, so the tone goes by the words in the name."""
    return "crash" if _CRASH.search(kind) else "fault" if _FAULT.search(kind) else "plain"


class Overview:
    def __init__(self, roles: dict[str, str]) -> None:
        self._roles = roles
        self._start: float | None = None
        self._bar_s = 0.001
        self._bars: Counter[tuple[int, str]] = Counter()
        self._flows: Counter[tuple[str, str, str]] = Counter()
        self._messages_of: Counter[str] = Counter()

    def add(self, events: list[Event]) -> None:
        if self._start is None:
            self._start = events[0].at
        offsets = [min(max(round(event.at - self._start, 6), 0), _OFFSET_S_MAX) for event in events]
        self._widen_bars(max(offsets))
        self._bars.update(
            (int(offset / self._bar_s + 1e-9), event.kind)
            for offset, event in zip(offsets, events, strict=True)
        )
        for event in events:
            if event.kind in _SENDINGS:
                detail = event.detail
                sender, to = (
                    str(detail.get("sender", detail.get("from", event.observer))),
                    str(detail.get("to")),
                )
                self._flows[
                    str(detail.get("kind")), self._roles.get(sender, "?"), self._roles.get(to, "?")
                ] += 1
                self._messages_of[sender] += 1
                self._messages_of[to] += 1

    def to_json(self) -> Json:
        kinds: Counter[str] = Counter()
        bars = [[0, 0] for _ in range(max((bar for bar, _ in self._bars), default=-1) + 1)]
        for (bar, kind), count in self._bars.items():
            kinds[kind] += count
            bars[bar][tone_of(kind) != "plain"] += count
        return {
            "start": self._start or 0,
            "events": kinds.total(),
            "agents": len(self._roles),
            "kinds": [(kind, count, tone_of(kind)) for kind, count in kinds.most_common()],
            "barSeconds": self._bar_s,
            "bars": bars,
            "flows": [(*flow, count) for flow, count in self._flows.most_common(_ROWS_MAX)],
            "busiest": self._messages_of.most_common(_ROWS_MAX),
        }

    def _widen_bars(self, latest_s: float) -> None:
        """The run's length is not known until its end, so bars merge in pairs as it grows."""
        while latest_s / self._bar_s >= _BARS_MAX:
            self._bar_s *= 2
            narrow, self._bars = self._bars, Counter()
            for (bar, kind), count in narrow.items():
                self._bars[bar // 2, kind] += count
