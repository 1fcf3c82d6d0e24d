import errno
import random
import threading
import time

import pytest

from town.base.spool import Spool

MEGABYTE = 1 << 20


def test_a_long_stream_arrives_whole_and_in_order_from_another_thread():
    taken, threads, dice = bytearray(), set(), random.Random(1)

    def consume(data):
        time.sleep(0.02)  # Meanwhile the other buffer fills.
        taken.extend(data)
        threads.add(threading.current_thread())

    spool, parts = Spool(consume), [dice.randbytes(dice.randrange(MEGABYTE)) for _ in range(60)]
    for number, part in enumerate(parts, 1):
        spool.add(part)
        if number in (3, 45, 60):
            spool.drain()
            assert taken == b"".join(parts[:number])
    spool.close()
    assert len(threads) == 2


def test_a_failure_in_the_thread_reaches_the_writer_and_nothing_follows_the_gap():
    calls = []

    def consume(data):
        calls.append(len(data))
        raise OSError(errno.ENOSPC, "full")

    spool = Spool(consume)
    spool.add(bytes(5 * MEGABYTE))
    for step in (lambda: spool.add(bytes(5 * MEGABYTE)), spool.drain):
        with pytest.raises(OSError, match="full"):
            step()
    spool.close()
    assert calls == [5 * MEGABYTE]
