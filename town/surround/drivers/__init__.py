"""A *driver* is one way of calling an agent. A new one is a file here, and a line in `driver_for`."""

from town.surround.agent import Agent
from town.surround.drivers.a2a import A2a
from town.surround.drivers.command import Command
from town.surround.drivers.door import Door
from town.surround.drivers.driver import Conversation, Driver, Message
from town.surround.drivers.http import Post
from town.surround.drivers.mcp import Mcp
from town.surround.profile import Calling, SurroundProfile

__all__ = ["Conversation", "Door", "Driver", "Message", "driver_for"]


def driver_for(call: Calling, profile: SurroundProfile, agent: Agent, door: Door) -> Driver:
    if call == "command":
        return Command(agent)
    if isinstance(call, str):
        return A2a(agent, door, profile)
    return Post(agent, door, call) if call.post else Mcp(agent, door, call)
