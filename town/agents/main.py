"""Running a Track participant as a program of its own."""

import math
import os
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from actors import ActorError
from protocol.refusals import Refused
from town.agents.clients import Client, Keys, Wire, connect
from town.agents.ticket import Ticket
from town.base.errors import UserFacingError
from town.base.text import printable

OUT_OF_TIME = 5

Play = Callable[[Client, Ticket], Awaitable[None]]
"""Plays a participant until it finishes or the run does."""


def run_participant(play: Play) -> NoReturn:
    try:
        sys.exit(trio.run(_play, play))
    except (UserFacingError, Refused, ActorError) as error:
        sys.exit(f"town: {printable(str(error))}")


async def _play(play: Play) -> int:
    ticket = Ticket.from_environment(os.environ)
    wire: Wire = "http" if os.environ.get("TOWN_WIRE") == "http" else "ws"
    with trio.move_on_after(ticket.deadline_s or math.inf):
        async with connect(ticket.url, Keys(ticket.run_id), wire) as client:
            await play(client, ticket)
            return 0
    return OUT_OF_TIME
