"""Recovery as data: what a supervisor does about a failure, and what it reports."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Restart(Enum):
    """When a child is started again."""

    PERMANENT = "after any exit"
    TRANSIENT = "after a crash"
    TEMPORARY = "never"


class Strategy(Enum):
    """Which children are restarted with the one that failed."""

    ONE_FOR_ONE = "only that child"
    ONE_FOR_ALL = "every child"
    REST_FOR_ONE = "that child and those started after it"


@dataclass(frozen=True)
class Policy:
    """More than `restarts_max` restarts within `window_s` make the supervisor itself fail.

    The first restart in a window is immediate. Later ones wait `backoff_s`, doubled each time.
    """

    strategy: Strategy = Strategy.ONE_FOR_ONE
    restarts_max: int = 5
    window_s: float = 10.0
    backoff_s: float = 0.01
    backoff_max_s: float = 2.0

    def delay_s(self, earlier_restarts: int) -> float:
        if earlier_restarts == 0:
            return 0.0
        return min(self.backoff_s * 2.0 ** min(earlier_restarts - 1, 64), self.backoff_max_s)


@dataclass(frozen=True)
class Notice:
    """What a supervisor tells its observer. `gave_up` names the child that used up the budget."""

    kind: Literal["crashed", "exited", "restarted", "gave_up"]
    name: str
    error: BaseException | None = None
