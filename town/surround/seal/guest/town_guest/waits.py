"""Waits that end when the clock is moved past their timeout.

Each is still a real wait with a real timeout. One that is not covered here is seen by Town, which then
skips nothing.
"""

from __future__ import annotations

import _thread
import gc
import os
import select
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .clock import Moved, Timer, Wait, now
from .imports import when_imported

_OURS = (os.path.dirname(os.__file__), os.path.dirname(__file__), "<frozen")
_POLL_S_MAX = 86400

_real_poll, _real_select, _real_sleep = select.poll, select.select, time.sleep
_own = threading.local()
_places: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
"""Where each of asyncio's timers was set."""


def install() -> None:
    for name in ("time", "monotonic", "perf_counter"):
        setattr(time, name, Moved(getattr(time, name), 1).read)
        setattr(time, f"{name}_ns", Moved(getattr(time, f"{name}_ns"), 10**9).read)
    _replace(time, sleep=_Sleeper().sleep)
    _replace(threading, _time=time.monotonic, _allocate_lock=_Waiter)
    _replace(threading.Thread, join=_joining(threading.Thread.join))
    _replace(select, select=_Sleeper().select, poll=_Poll, epoll=_Epoll)
    for name in ("recv", "recv_into", "accept"):
        setattr(socket.socket, name, _reading(getattr(socket.socket, name)))
    when_imported("selectors", _patch_selectors)
    when_imported("queue", lambda module: _replace(module, time=time.monotonic))
    when_imported("subprocess", lambda module: _replace(module, _time=time.monotonic))
    when_imported("ssl", lambda ssl: _replace(ssl.SSLSocket, read=_reading(ssl.SSLSocket.read)))
    when_imported("datetime", _patch_datetime)
    when_imported("asyncio", _patch_asyncio)
    when_imported("uvloop", replace_uvloop)
    os.register_at_fork(after_in_child=_own.__dict__.clear)


def replace_uvloop(uvloop: Any) -> None:
    """Its clock and its sockets are out of a hook's reach."""
    import asyncio

    loop, policy = asyncio.SelectorEventLoop, asyncio.DefaultEventLoopPolicy
    _replace(
        uvloop, Loop=loop, new_event_loop=loop, EventLoopPolicy=policy, run=asyncio.run, install=lambda: None
    )


def _replace(owner: object, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def _place(timeout_s: float) -> str:
    """The nearest line outside the standard library, and the timeout. It tells a timer that recurs."""
    frame = sys._getframe()
    while (
        frame.f_back
        and frame.f_code.co_filename.startswith(_OURS)
        and "-packages" not in frame.f_code.co_filename.replace(_OURS[1], "")
    ):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno} {timeout_s:.2g}"


def _wait(timeout_s: float, wake: Callable[[], object], loop: Any = None) -> Wait:
    def loops_timers() -> Iterable[Timer]:
        return [
            (_places.get(it, repr(it.when())), it.when())
            for it in list(loop._scheduled)
            if not it.cancelled()
        ]

    place = "" if loop else _place(timeout_s)
    wait: Wait = Wait(timeout_s, wake, loops_timers if loop else lambda: [(place, wait.deadline)])
    return wait


class _Bell:
    """A pipe by which a thread's wait on descriptors is woken."""

    def __init__(self) -> None:
        self.heard, self._rung = os.pipe()
        os.set_blocking(self._rung, False)
        self._closing = weakref.finalize(
            self, lambda *ends: list(map(os.close, ends)), self.heard, self._rung
        )
        self._closing.atexit = False

    def ring(self) -> None:
        with suppress(OSError):
            os.write(self._rung, b".")


def _poll(poller: Any, timeout_s: float, loop: Any = None) -> list[tuple[int, int]]:
    if (ready := poller.poll(0)) or timeout_s <= 0:
        return ready  # type: ignore[no-any-return]
    bell = _own.__dict__.get("bell") or _own.__dict__.setdefault("bell", _Bell())
    poller.register(bell.heard, select.POLLIN)
    try:
        with _wait(timeout_s, bell.ring, loop) as wait:
            while not ready and wait.left_s:
                ready = poller.poll(min(wait.left_s, _POLL_S_MAX) * 1000)
                if (bell.heard, select.POLLIN) in ready:
                    ready.remove((bell.heard, select.POLLIN))
                    os.read(bell.heard, 4096)
    finally:
        poller.unregister(bell.heard)
    return ready  # type: ignore[no-any-return]


def _is_ready(timeout_s: float, reads: Iterable[Any], writes: Iterable[Any] = (), loop: Any = None) -> bool:
    poller, masks = _real_poll(), dict[int, int]()
    for files, mask in ((reads, select.POLLIN), (writes, select.POLLOUT)):
        for file in files:
            descriptor = file if isinstance(file, int) else file.fileno()
            masks[descriptor] = masks.get(descriptor, 0) | mask
            poller.register(descriptor, masks[descriptor])
    return bool(_poll(poller, timeout_s, loop))


class _Sleeper:
    """Its methods are bound, so that they stay functions when a class keeps one as an attribute."""

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            _is_ready(seconds, ())
        else:
            _real_sleep(seconds)

    def select(self, reads: Any, writes: Any, errors: Any, timeout: float | None = None) -> Any:
        if timeout is None or timeout <= 0:
            return _real_select(reads, writes, errors, timeout)
        reads, writes = list(reads), list(writes)
        _is_ready(timeout, reads, writes)
        return _real_select(reads, writes, errors, 0)


class _Poll:
    def __init__(self) -> None:
        self._real = real = _real_poll()
        self.register, self.modify, self.unregister = real.register, real.modify, real.unregister

    def poll(self, timeout: float | None = None) -> list[tuple[int, int]]:
        return self._real.poll() if timeout is None or timeout < 0 else _poll(self._real, timeout / 1000)


class _Epoll:
    _make: Any = getattr(select, "epoll", None)

    def __init__(self, *args: Any, **options: Any) -> None:
        self._real = self._make(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __enter__(self) -> _Epoll:
        return self

    def __exit__(self, *_: object) -> None:
        self._real.close()

    def poll(self, timeout: float | None = None, maxevents: int = -1) -> Any:
        if timeout is None or timeout <= 0:
            return self._real.poll(timeout, maxevents)
        events = sys.modules.get("asyncio.events")
        _is_ready(timeout, [self._real], loop=events and events._get_running_loop())
        return self._real.poll(0, maxevents)


class _Waiter:
    """The lock on which `threading.Condition`, and so every event, queue and future, waits."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._released = False
        self.locked = self._lock.locked

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not blocking or timeout <= 0:
            return self._lock.acquire(blocking, timeout)
        with _wait(timeout, self._open) as wait:
            while not self._released and wait.left_s:
                self._lock.acquire(True, min(wait.left_s, _POLL_S_MAX))
        return self._released

    def release(self) -> None:
        self._released = True
        self._open()

    def _open(self) -> None:
        with suppress(RuntimeError):
            self._lock.release()

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()


def _joining(join: Callable[..., None]) -> Callable[..., None]:
    def join_in_time(thread: threading.Thread, timeout: float | None = None) -> None:
        if not timeout or timeout < 0 or not thread.is_alive() or thread is threading.current_thread():
            return join(thread, timeout)
        # Only an untimed join is out of Town's way, so another thread makes it.
        if (ended := thread.__dict__.get("_town_ended")) is None:
            ended = thread.__dict__["_town_ended"] = threading.Event()
            threading.Thread(target=lambda: (join(thread), ended.set()), daemon=True).start()  # type: ignore[func-returns-value]
        ended.wait(timeout)
        return None

    return join_in_time


def _reading(read: Callable[..., Any]) -> Callable[..., Any]:
    def read_in_time(sock: Any, *args: Any, **options: Any) -> Any:
        timeout_s, buffered = sock.gettimeout(), getattr(sock, "pending", bool)
        if timeout_s and sock.fileno() >= 0 and not buffered() and not _is_ready(timeout_s, [sock]):
            raise socket.timeout("timed out")  # noqa: UP041 - another class in Python 3.9
        return read(sock, *args, **options)

    return read_in_time


def _patch_selectors(selectors: Any) -> None:
    selectors.PollSelector._selector_cls, selectors.EpollSelector._selector_cls = _Poll, _Epoll
    selectors.SelectSelector._select = select.select


def _patch_datetime(module: Any) -> None:
    # A subclass would fail the type checks of compiled libraries, so the built-in type itself is changed.
    methods = gc.get_referents(module.datetime.__dict__)[0]
    methods["_town_originals"] = methods["now"], methods["utcnow"]
    methods["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
    methods["utcnow"] = classmethod(lambda cls: cls.now(module.timezone.utc).replace(tzinfo=None))


def _patch_asyncio(asyncio: Any) -> None:
    call_at = asyncio.BaseEventLoop.call_at

    def call_at_noted(loop: object, when: float, *args: Any, **options: Any) -> Any:
        handle = call_at(loop, when, *args, **options)
        _places[handle] = _place(when - now())
        return handle

    asyncio.BaseEventLoop.call_at = call_at_noted
