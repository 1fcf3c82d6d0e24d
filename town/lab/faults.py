"""Faults, as plain data. Each acts within a window of logical time."""

import math
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field

from town.base.shapes import ShapeError

TIME_MAX = 1e9
Seconds = Annotated[float, Meta(ge=0, le=TIME_MAX)]
Rate = Annotated[float, Meta(ge=0, le=1)]
Ordinal = Annotated[int, Meta(ge=1)]


class BaseFault(
    Struct, frozen=True, kw_only=True, tag_field="action", forbid_unknown_fields=True, omit_defaults=True
):
    @property
    def action(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def window(self) -> tuple[float, float]:
        """From when, and until just before when, the fault acts. The end may be infinite."""
        raise NotImplementedError

    def _require_window(self, end_key: str) -> None:
        start, end = self.window
        if end <= start:
            raise ShapeError((end_key,), f"this is a time, not a length, so it must be after {start:g}.")


class MessageFault(BaseFault, frozen=True, kw_only=True):
    """Acts on the messages that match every selector given. A selector left empty matches all."""

    kind: str = ""
    sender: str = field(default="", name="from")
    to: str = ""
    start: Seconds = 0.0
    end: Seconds | None = None

    def __post_init__(self) -> None:
        self._require_window("end")

    @property
    def window(self) -> tuple[float, float]:
        return self.start, math.inf if self.end is None else self.end


class Drop(MessageFault, frozen=True, kw_only=True, tag="drop"):
    """Lose the nth matching message."""

    nth: Ordinal = 1


class Duplicate(MessageFault, frozen=True, kw_only=True, tag="duplicate"):
    """Deliver a second copy of the nth matching message, `delay` after the first."""

    nth: Ordinal = 1
    delay: Seconds = 0.1


class Delay(MessageFault, frozen=True, kw_only=True, tag="delay"):
    """Add `delay` to the latency of the nth matching message."""

    nth: Ordinal = 1
    delay: Seconds = 0.0


class Corrupt(MessageFault, frozen=True, kw_only=True, tag="corrupt"):
    """Change one body field of the nth matching message, after it was signed."""

    nth: Ordinal = 1
    field: str = ""
    value: Any = UNSET


class DropRate(MessageFault, frozen=True, kw_only=True, tag="drop_rate"):
    """Lose each matching message with this chance."""

    rate: Rate


class Latency(MessageFault, frozen=True, kw_only=True, tag="latency"):
    """Add `delay`, and a draw from 0 to `jitter`, to the latency of each matching message."""

    delay: Seconds = 0.0
    jitter: Seconds = 0.0


class Reorder(MessageFault, frozen=True, kw_only=True, tag="reorder"):
    """With chance `rate`, hold a message until the next one to its recipient has passed, or for `within`."""

    rate: Rate = 0.5
    within: Seconds = 1.0


class Byzantine(MessageFault, frozen=True, kw_only=True, tag="byzantine"):
    """Make an agent lie, under its own valid signature."""

    agent: str
    behavior: Literal["equivocate", "replay", "withhold"]
    field: str = ""
    value: Any = UNSET


class Partition(BaseFault, frozen=True, kw_only=True, tag="partition"):
    """Lose what is sent between groups. An agent in no group is cut off from all others.

    With `one_way`, only what is sent from an earlier group to a later one is lost.
    """

    groups: Annotated[list[list[str]], Meta(min_length=1)]
    start: Seconds = 0.0
    heal: Seconds | None = None
    one_way: bool = False

    def __post_init__(self) -> None:
        self._require_window("heal")

    @property
    def window(self) -> tuple[float, float]:
        return self.start, math.inf if self.heal is None else self.heal


class Crash(BaseFault, frozen=True, kw_only=True, tag="crash"):
    """Kill an agent between two turns. It keeps its memory and timers, and misses what arrives meanwhile."""

    agent: str
    at: Seconds
    restart: Seconds | None = None

    def __post_init__(self) -> None:
        self._require_window("restart")

    @property
    def window(self) -> tuple[float, float]:
        return self.at, math.inf if self.restart is None else self.restart


class Pause(BaseFault, frozen=True, kw_only=True, tag="pause"):
    """Stall an agent between two turns. It loses nothing: its messages and timers wait for it."""

    agent: str
    at: Seconds
    resume: Seconds

    def __post_init__(self) -> None:
        self._require_window("resume")

    @property
    def window(self) -> tuple[float, float]:
        return self.at, self.resume


class LateTimer(BaseFault, frozen=True, kw_only=True, tag="late_timer"):
    """Add `delay` to the nth timer that an agent sets from `start` on. `timer` picks them by name."""

    agent: str
    timer: str = ""
    nth: Ordinal = 1
    start: Seconds = 0.0
    delay: Seconds

    @property
    def window(self) -> tuple[float, float]:
        return self.start, math.inf


NetworkFault = Drop | Duplicate | Delay | Corrupt | DropRate | Latency | Reorder | Partition
Fault = NetworkFault | Byzantine | Crash | Pause | LateTimer
