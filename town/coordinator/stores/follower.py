"""Keeping up with a store between calls: other processes' appends, its clock, and whether it still answers.

All of this runs on the asyncio thread.
"""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from town.coordinator.stores.address import Address
from town.coordinator.stores.base import Driver

_RECONNECT_S = 0.1
_CLOCK_EVERY_S = 1.0
_CLOCK_ERROR_S_MAX = 0.25
# A connection that only listens can die unnoticed. This bounds how late a wake-up then is.
_LOOK_EVERY_TICKS = 5


class Follower:
    def __init__(
        self, address: Address, driver: Driver, watched: Collection[str], announce: Callable[[str, int], None]
    ) -> None:
        self.clock_offset_s: float | None = None
        """The server's clock, less this process's monotonic one."""
        self._address = address
        self._driver = driver
        self._watched = watched
        self._announce = announce

    async def run(self, *, writing: bool) -> None:
        while True:
            listening = asyncio.create_task(self._listen())
            with suppress(Exception):
                await self._keep_time(writing)
            listening.cancel()
            with suppress(Exception):
                await self._driver.hang_up()
            await asyncio.sleep(_RECONNECT_S)

    def heard(self, scope: str, seq: int) -> None:
        if scope in self._watched:
            self._announce(scope, seq)

    async def look_again(self) -> None:
        if watched := list(self._watched):
            async with asyncio.timeout(self._address.timeout_s):
                for scope, seq in (await self._driver.heads(watched)).items():
                    self.heard(scope, seq)

    async def set_clock(self) -> bool:
        """Whether the answer came promptly."""
        asked_at = time.monotonic()
        async with asyncio.timeout(self._address.timeout_s):
            server_time = await self._driver.time()
        answered_at = time.monotonic()
        prompt = answered_at - asked_at < _CLOCK_ERROR_S_MAX
        if server_time is not None and (prompt or self.clock_offset_s is None):
            self.clock_offset_s = server_time - answered_at
        return prompt

    async def _listen(self) -> None:
        """Where a server refuses wake-ups, this comes down to polling."""
        while True:
            with suppress(Exception):
                await self._driver.follow(self)
            await asyncio.sleep(_RECONNECT_S)
            with suppress(Exception):
                await self.look_again()

    async def _keep_time(self, writing: bool) -> None:
        """Ends once the server stops answering, or stops being the primary that a writer needs."""
        while True:
            for _ in range(_LOOK_EVERY_TICKS):
                await self.set_clock()
                async with asyncio.timeout(self._address.timeout_s):
                    if writing and await self._driver.is_replica():
                        return
                await asyncio.sleep(_CLOCK_EVERY_S)
            await self.look_again()
