"""A deadline for code that computes or blocks in this process, where cancellation cannot reach."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_LOOKS_PER_LIMIT = 8

_Verdict = Callable[[FrameType | None], bool]


class Stalled(BaseException):
    """Raised inside the stuck code. It is no `Exception`, so that a broad handler lets it through."""


@contextmanager
def watchdog(
    limit_s: float, progress: Callable[[], object], may_interrupt: Callable[[FrameType], bool]
) -> Iterator[None]:
    """Raise `Stalled` in this thread once `progress()` has stood still for `limit_s`.

    It is raised only while `may_interrupt` accepts the running frame, and again if it is swallowed.
    In the main thread it also breaks blocking calls; in others, only Python code.
    """
    seen, since = progress(), time.monotonic()

    def is_stuck(frame: FrameType | None) -> bool:
        nonlocal seen, since
        if (latest := progress()) != seen:
            seen, since = latest, time.monotonic()
        return time.monotonic() - since >= limit_s and frame is not None and may_interrupt(frame)

    watch = _by_signal if threading.current_thread() is threading.main_thread() else _by_thread
    with watch(min(max(limit_s / _LOOKS_PER_LIMIT, 0.005), 1.0), is_stuck):
        yield


@contextmanager
def _by_signal(interval_s: float, is_stuck: _Verdict) -> Iterator[None]:
    def look(_number: int, frame: FrameType | None) -> None:
        if is_stuck(frame):
            raise Stalled

    outer_handler = signal.signal(signal.SIGALRM, look)
    outer_timer = signal.setitimer(signal.ITIMER_REAL, interval_s, interval_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        signal.setitimer(signal.ITIMER_REAL, *outer_timer)


@contextmanager
def _by_thread(interval_s: float, is_stuck: _Verdict) -> Iterator[None]:
    import ctypes

    watched, done = threading.get_ident(), threading.Event()

    def look() -> None:
        while not done.wait(interval_s):
            if is_stuck(sys._current_frames().get(watched)):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(watched), ctypes.py_object(Stalled))

    threading.Thread(target=look, name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        done.set()
