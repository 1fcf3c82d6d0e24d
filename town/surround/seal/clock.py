"""The time that the agent spends waiting, and skipping it.

Time is skipped only when every thread is asleep, Town owes the agent nothing, and every timeout is one
that a hook can move. It goes only as far as the next timer, so nothing fires that would not have.
The time that the agent spends computing is not counted, so a busy machine makes nothing late.
"""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import trio
from trio.testing import wait_all_tasks_blocked

from town.surround.seal.threads import Threads

TICKS_MAX = 700
"""How often a timer is fired on time while nothing else happens. After that it is a loop with no end."""

_HOUSEKEEPING_TICKS = 2
_STRIDE = 7
"""Such loops, and housekeeping, are then woken after so many times the silence so far."""
_PAUSE_S_MIN, _PAUSE_S_MAX = 0.0005, 0.02
_LONG_S = 0.1
_LOOKS_MAX = 10
_LINE_BYTES_MAX = 4 << 20


class _Report(msgspec.Struct):
    timers: list[tuple[str, float]]
    """Where each was set, and in how many seconds it is due."""
    waiting: list[int]
    """The threads whose timeouts are among those."""
    reporter: int


@dataclass(eq=False)
class Alarm:
    scope: trio.CancelScope
    at: float
    gives_up_at: float
    """On `Clock.real_wait_s`."""
    gave_up: bool = False

    @property
    def rang(self) -> bool:
        return self.scope.cancelled_caught


class Clock:
    def __init__(self, file: Path, threads: Callable[[], Threads | None]) -> None:
        self.now = 0.0
        """The seconds that the agent has waited, skipped or not."""
        self.real_wait_s = 0.0
        """The part of them that could not be skipped."""
        self.skips = True
        self.housekeeping: set[str] = set()
        """Timers that run whatever the agent is asked, such as a web server's."""
        self.pending: set[str] = set()
        self.ticks_max = TICKS_MAX
        self.on_real_wait: Callable[[], object] = bool
        self._file = file
        self._threads = threads
        self._skipped_s = 0.0
        self._hooks: dict[trio.socket.SocketType, _Report | None] = {}
        self._alarms: set[Alarm] = set()
        self._debts = 0
        self._events = 0
        self._silent_since = 0.0
        self._ticks: Counter[str] = Counter()
        self._news = trio.Event()
        file.write_text("0")

    @property
    def silence_s(self) -> float:
        return self.now - self._silent_since

    def stir(self) -> None:
        """The agent did something that Town saw."""
        self._silent_since = self.now
        self._ticks.clear()
        self.nudge()

    def nudge(self) -> None:
        """Bytes have moved, so any look at the agent that is under way is out of date."""
        self._events += 1
        self._news.set()

    @contextmanager
    def owing(self) -> Iterator[None]:
        """While the agent may be waiting for work that Town does in real time."""
        self._debts += 1
        try:
            yield
        finally:
            self._debts -= 1
            self.nudge()

    @contextmanager
    def alarm(self, after_s: float, *, real_s: float = math.inf) -> Iterator[Alarm]:
        """Leave the block once the agent has waited that long, or `real_s` that could not be skipped."""
        alarm = Alarm(trio.CancelScope(), self.now + after_s, self.real_wait_s + real_s)
        self._alarms.add(alarm)
        self.nudge()
        try:
            with alarm.scope:
                yield alarm
        finally:
            self._alarms.discard(alarm)
            self.nudge()

    async def sleep(self, seconds: float, *, real_s: float = math.inf) -> None:
        """With 0, until the agent is idle."""
        with self.alarm(seconds, real_s=real_s):
            await trio.sleep_forever()

    async def follow(self, hook: trio.socket.SocketType) -> None:
        """Take the reports of one process's hook, until it ends."""
        self._hooks[hook], unread = None, b""
        try:
            with suppress(msgspec.DecodeError):
                while (chunk := await hook.recv(1 << 16)) and len(unread) < _LINE_BYTES_MAX:
                    *lines, unread = (unread + chunk).split(b"\n")
                    if lines:
                        self._hooks[hook] = msgspec.json.decode(lines[-1], type=_Report)
        finally:
            del self._hooks[hook]

    async def run(self) -> None:
        pause_s, idle_since = _PAUSE_S_MIN, None
        while True:
            with trio.move_on_after(pause_s if self._alarms else math.inf):
                await self._news.wait()
            pause_s = _PAUSE_S_MIN if self._news.is_set() else min(pause_s * 2, _PAUSE_S_MAX)
            while self._news.is_set():  # There is no use in looking while bytes are moving.
                self._news = trio.Event()
                await trio.sleep(_PAUSE_S_MIN)
            state, timers = await self._look()
            if state == "idle":
                self._skip(timers)
                await self._tell_hooks()
                pause_s = _PAUSE_S_MIN
            elif state == "waiting":
                waited_s = time.monotonic() - (idle_since or time.monotonic())
                self.now, self.real_wait_s = self.now + waited_s, self.real_wait_s + waited_s
                if self.real_wait_s > _LONG_S:
                    self.on_real_wait()
            idle_since = time.monotonic() if state == "waiting" else None
            if state != "busy":
                self._ring()

    async def _look(self) -> tuple[Literal["busy", "waiting", "idle"], list[tuple[str, float]]]:
        """What the agent is doing, and its timers. It is `waiting` if the time cannot be skipped."""
        events, threads = self._events, self._threads()
        if self._debts or not self._alarms:
            return "busy", []
        if threads is None:
            return "waiting", []
        if (before := threads.asleep()) is None:
            return "busy", []
        self._hooks = dict.fromkeys(self._hooks)
        await self._tell_hooks()
        for _ in range(_LOOKS_MAX):
            if (after := threads.asleep()) is not None:
                break
            await trio.sleep(_PAUSE_S_MIN)
        await wait_all_tasks_blocked()  # Whatever the agent has sent is now read, and answered.
        reports = [report for report in self._hooks.values() if report]
        reporters = dict.fromkeys((report.reporter for report in reports), b"")
        if after is None or before | reporters != after | reporters or events != self._events or self._debts:
            return "busy", []
        hooked = {thread for report in reports for thread in report.waiting}
        waits = {threads.wait_of(thread) for thread in after.keys() - hooked}
        if "trapped" in waits or threads.asleep() != after:
            return "busy", []
        if not self.skips or "timed" in waits:
            return "waiting", []
        timers = [timer for report in reports for timer in report.timers]
        self.pending = {place for place, _ in timers}
        return "idle", timers

    def _skip(self, timers: list[tuple[str, float]]) -> None:
        stride_s = _STRIDE * self.silence_s
        is_endless = self._ticks[""] > 2 * self.ticks_max

        def may_be_late(place: str) -> bool:
            ticks = _HOUSEKEEPING_TICKS if place in self.housekeeping else self.ticks_max
            return is_endless or self._ticks[place] >= ticks

        steps = [max(due_s, stride_s) if may_be_late(place) else due_s for place, due_s in timers]
        step_s = max(0.0, min([*steps, *(alarm.at - self.now for alarm in self._alarms)], default=0.0))
        self._ticks.update({"", *(place for place, due_s in timers if due_s <= step_s)})
        self.now += step_s
        self._skipped_s += step_s
        descriptor = os.open(self._file, os.O_WRONLY)
        os.write(descriptor, b"%-30r" % self._skipped_s)
        os.close(descriptor)

    async def _tell_hooks(self) -> None:
        for hook in list(self._hooks):
            with suppress(OSError, trio.ClosedResourceError), trio.move_on_after(_PAUSE_S_MAX):
                await hook.send(b"%r\n" % self._skipped_s)

    def _ring(self) -> None:
        for alarm in self._alarms:
            if alarm.at <= self.now + 1e-9 or alarm.gives_up_at <= self.real_wait_s:
                alarm.gave_up = alarm.at > self.now + 1e-9
                alarm.scope.cancel()
