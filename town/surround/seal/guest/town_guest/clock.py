"""The process's clock, which Town moves on, and the thread that takes Town's orders.

Town sends a line with the seconds skipped so far. If that is no news, it is asking which timers are set.
"""

from __future__ import annotations

import _thread
import json
import os
import select
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from .settings import in_folder

Timer = tuple[str, float]
"""Where it was set, and when it is due."""

_real_monotonic = time.monotonic
_skipped_s = 0.0
_town: socket.socket | None = None

waits: dict[int, Wait] = {}
"""By thread."""


class Wait:
    """A thread's wait with a timeout, for as long as the block lasts."""

    def __init__(
        self, timeout_s: float, wake: Callable[[], object], timers: Callable[[], Iterable[Timer]]
    ) -> None:
        self.deadline = now() + timeout_s
        self.wake = wake
        self.timers = timers

    def __enter__(self) -> Wait:
        waits[_thread.get_native_id()] = self
        return self

    def __exit__(self, *_: object) -> None:
        waits.pop(_thread.get_native_id(), None)

    @property
    def left_s(self) -> float:
        return max(0.0, self.deadline - now())


class Moved:
    """One of the `time` module's clocks, with the skipped time added."""

    def __init__(self, real: Callable[[], float], units_a_second: int) -> None:
        self._real, self._units = real, units_a_second

    def read(self) -> float:
        return self._real() + (_skipped_s if self._units == 1 else int(_skipped_s * self._units))


def now() -> float:
    return _real_monotonic() + _skipped_s


def connect() -> None:
    global _skipped_s, _town
    if _town is None:
        os.register_at_fork(after_in_child=connect)
    else:
        _town.close()
    waits.clear()
    _town = socket.socket(socket.AF_UNIX)
    with suppress(OSError), open(in_folder("clock")) as file:
        _skipped_s = float(file.read())
        _town.connect(in_folder("town"))
        _town.sendall(b"clock\n")
        _thread.start_new_thread(_obey, (_town.fileno(),))


def _obey(town: int) -> None:
    global _skipped_s
    # A bare read also wakes when Town takes the report, and the process would then seem to be busy.
    (poller := select.poll()).register(town, select.POLLIN)
    with suppress(OSError):
        while poller.poll() and (orders := os.read(town, 4096).split()):
            if (skipped_s := float(orders[-1])) == _skipped_s:
                os.write(town, _report())
                continue
            _skipped_s = skipped_s
            for wait in list(waits.values()):
                wait.wake()


def _report() -> bytes:
    waiting, at = dict(waits), now()
    timers = [(place, due - at) for wait in waiting.values() for place, due in wait.timers()]
    report = {"timers": timers, "waiting": list(waiting), "reporter": _thread.get_native_id()}
    return json.dumps(report).encode() + b"\n"
