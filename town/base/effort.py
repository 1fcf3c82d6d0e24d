"""A ceiling on the processor time of code that cannot be cancelled, such as a regular expression."""

import time
from contextlib import AbstractContextManager


class Overrun(Exception):
    """The block used more processor time than it was given."""


def effort_limit(seconds: float) -> AbstractContextManager[None]:
    """Raises `Overrun` in the block, which must not await. Load on the machine does not count against it.

    Off the main thread, a regular expression runs to its end first.
    """
    from actors import watchdog  # It brings Trio, which most commands that judge never need.

    return watchdog(seconds, clock=time.process_time, raises=Overrun)
