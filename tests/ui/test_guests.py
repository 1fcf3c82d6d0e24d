"""What callers with no key can take from a daemon."""

import json
from types import SimpleNamespace

import pytest
import trio

from protocol.refusals import Refused
from town.server.page.guests import TIMEOUT_S, Guests

BODY = json.dumps({"fn_name": "main"}).encode()


class Busy:
    """A sandbox whose every task takes as long as it may."""

    seconds = 0

    async def run(self, *_, timeout_s, **__):
        await trio.sleep(timeout_s)
        self.seconds += timeout_s
        return SimpleNamespace(error=None, value=1, conf="x", fetches=0, trace=[])


async def test_a_crowd_of_guests_gets_a_tenth_of_one_worker(autojump_clock):
    guests, refusals = Guests(sandbox := Busy()), set()

    async def keep_asking():
        while True:
            try:
                await guests.run(BODY)
            except Refused as refusal:
                refusals.add(refusal.code)
                await trio.sleep(1)

    with trio.move_on_after(1000):
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(keep_asking)
    assert sandbox.seconds == pytest.approx(100, abs=5 * TIMEOUT_S)
    assert refusals == {"rate_limited"}
