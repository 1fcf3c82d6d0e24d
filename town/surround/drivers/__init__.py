"""A *driver* is one way of calling an agent. A new one is a file here, and its name in `Calling`."""

import pkgutil

from town.surround.agent import Agent
from town.surround.drivers.door import Door
from town.surround.drivers.driver import Conversation, Driver, Message
from town.surround.drivers.http import Post
from town.surround.drivers.mcp import Mcp
from town.surround.profile import Calling, SurroundProfile

__all__ = ["Conversation", "Door", "Driver", "Message", "driver_for"]


def driver_for(call: Calling, profile: SurroundProfile, agent: Agent, door: Door) -> Driver:
    """`call: a2a` is the class `A2a` in `a2a.py`, and so for each name."""
    if isinstance(call, str):
        named: Driver = pkgutil.resolve_name(f"{__name__}.{call}:{call.capitalize()}")(agent, door, profile)
        return named
    return Post(agent, door, call) if call.post else Mcp(agent, door, call)
