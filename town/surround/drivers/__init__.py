"""A *driver* is one way of calling an agent. A new one is a file here, and its name in `Calling`."""

import pkgutil
from functools import cache

from town.surround.agent import Agent
from town.surround.drivers.door import Door
from town.surround.drivers.driver import Conversation, Driver, Message
from town.surround.drivers.http import Post
from town.surround.drivers.mcp import Mcp, McpSession
from town.surround.profile import Calling, SurroundProfile

__all__ = ["Conversation", "Door", "Driver", "Message", "drivers_for"]


def drivers_for(profile: SurroundProfile, agent: Agent, door: Door) -> list[Driver]:
    """One for each turn. They share what the first learns as it starts the agent."""
    session = McpSession(agent, door)

    @cache
    def named(name: str) -> Driver:
        """`call: a2a` is the class `A2a` in `a2a.py`, and so for each name."""
        driver: Driver = pkgutil.resolve_name(f"{__name__}.{name}:{name.capitalize()}")(agent, door, profile)
        return driver

    def driver_for(call: Calling) -> Driver:
        if isinstance(call, str):
            return named(call)
        return Post(agent, door, call) if call.post else Mcp(session, call)

    return [driver_for(turn.call or profile.call) for turn in profile.conversation]
