"""A ceiling on the processor time of code that cannot be cancelled, such as a regular expression."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Overrun(Exception):
    """The block used more processor time than it was given."""


@contextmanager
def effort_limit(seconds: float) -> Iterator[None]:
    """Raises `Overrun` in the block, which must not await. Load on the machine does not count against it.

    Only a signal stops `re`, and only the main thread gets signals: on another, there is no limit.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def overrun(*_: object) -> None:
        raise Overrun

    handler = signal.signal(signal.SIGVTALRM, overrun)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, max(seconds, 1e-6))  # Zero would mean no limit.
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
