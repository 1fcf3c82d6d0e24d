"""Deadlines for code that computes or blocks in this process, where cancellation cannot reach.

The main thread is looked at by a signal handler, since nothing else can stop a regular expression or a
blocking call. A timer sends the signal while the process computes. A thread sends it on finding the main
thread blocked, and interrupts other threads itself. An idle process gets no signal, and `SIGALRM` is left
to the application.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType

_SIGNAL, _TIMER = signal.SIGVTALRM, signal.ITIMER_VIRTUAL
_LOOK_COMPUTING_S = 0.02
_LOOK_BLOCKED_S = 0.2
_CLEANUP_S = 0.1
"""How long interrupted code is left to unwind before it is interrupted again."""


class Stalled(BaseException):
    """Raised inside the stuck code. It is no `Exception`, so that a broad handler lets it through."""


class Watch:
    """While this is entered, `raises` is raised in its thread whenever `is_stuck(running frame)`."""

    def __init__(self, is_stuck: Callable[[FrameType], bool], raises: type[BaseException] = Stalled) -> None:
        self._is_stuck = is_stuck
        self._raises = raises
        self.thread = threading.current_thread()
        self._spared_until = 0.0

    def __enter__(self) -> None:
        _watcher.add(self)

    def __exit__(self, *_: object) -> None:
        _watcher.remove(self)

    def is_stuck(self, frame: FrameType | None) -> bool:
        # An exception in this module could leave a watch on for good.
        if frame is None or frame.f_globals is globals() or time.monotonic() < self._spared_until:
            return False
        return self._is_stuck(frame)

    def strike(self) -> type[BaseException]:
        self._spared_until = time.monotonic() + _CLEANUP_S
        return self._raises


def watchdog(
    limit_s: float,
    progress: Callable[[], object] = lambda: None,
    may_interrupt: Callable[[FrameType], bool] = lambda frame: True,
    *,
    clock: Callable[[], float] = time.monotonic,
    raises: type[BaseException] = Stalled,
) -> AbstractContextManager[None]:
    """Raise `Stalled` in this thread once `progress()` has stood still for `limit_s`.

    It is raised only while `may_interrupt` accepts the running frame, and again if it is swallowed.
    In the main thread it also breaks blocking calls and regular expressions; in others, only Python code.
    """
    seen, since = progress(), clock()

    def is_stuck(frame: FrameType) -> bool:
        nonlocal seen, since
        if (latest := progress()) != seen:
            seen, since = latest, clock()
        return clock() - since >= limit_s and may_interrupt(frame)

    return Watch(is_stuck, raises)


class _Watcher:
    """The process's watches. Its timer and its thread run only while there are some."""

    def __init__(self) -> None:
        self._on_main: list[Watch] = []
        self._elsewhere: list[Watch] = []
        self._patrol: threading.Thread | None = None
        self._staffing = threading.Lock()
        os.register_at_fork(after_in_child=self._after_fork)

    def add(self, watch: Watch) -> None:
        if watch.thread is not threading.main_thread():
            self._elsewhere.append(watch)
        else:
            if not self._on_main:
                # It stays the handler, since a signal that was already on its way would kill the process.
                signal.signal(_SIGNAL, self._on_signal)
                signal.setitimer(_TIMER, _LOOK_COMPUTING_S, _LOOK_COMPUTING_S)
            self._on_main.append(watch)
        with self._staffing:
            if self._patrol is None:
                self._patrol = threading.Thread(target=self._keep_looking, name="watchdog", daemon=True)
                self._patrol.start()

    def remove(self, watch: Watch) -> None:
        if watch in self._elsewhere:
            self._elsewhere.remove(watch)
        elif watch in self._on_main:
            self._on_main.remove(watch)
            if not self._on_main:
                signal.setitimer(_TIMER, 0)

    def _after_fork(self) -> None:
        """A child has neither the timer nor the thread."""
        self._on_main, self._elsewhere, self._patrol, self._staffing = [], [], None, threading.Lock()

    def _on_signal(self, _number: int, frame: FrameType | None) -> None:
        for watch in self._on_main:
            if watch.is_stuck(frame):
                raise watch.strike()

    def _keep_looking(self) -> None:
        while True:
            time.sleep(_LOOK_BLOCKED_S)
            with self._staffing:
                if not (self._on_main or self._elsewhere):
                    self._patrol = None
                    return
            for watch in [*self._on_main, *self._elsewhere]:
                _look_from_outside(watch)


def _look_from_outside(watch: Watch) -> None:
    thread = watch.thread.ident or 0
    if watch.thread is threading.main_thread():
        if watch.is_stuck(sys._current_frames().get(thread)):
            signal.pthread_kill(thread, _SIGNAL)
        return
    import ctypes  # Before the look, since the thread could move on during an import.

    if watch.is_stuck(sys._current_frames().get(thread)):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(watch.strike()))


_watcher = _Watcher()
