"""A driver: the request is a query, and the page is the answer."""

import math
from urllib.parse import quote

from town.base.http import HttpFailure, exchange
from town.surround.drivers.door import answer_of
from town.surround.drivers.driver import Driver
from town.surround.history import Answer


class Get(Driver):
    def __init__(self, agent, door, profile):
        super().__init__(agent)
        self._door = door

    async def start(self):
        await self.agent.keep_serving(lambda: self._door.find(self.agent))

    async def ask(self, message, accepted):
        url = f"{self._door.url}/?q={quote(message.text)}"
        try:
            reply = await exchange(self._door.http, "GET", url, timeout_s=math.inf)
            return Answer("ok", reply.require_success().body.decode(errors="replace"))
        except HttpFailure as failure:
            return answer_of(failure)
