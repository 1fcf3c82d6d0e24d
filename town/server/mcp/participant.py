"""A seat in a run, for an MCP host to play."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp.server import Server
from msgspec import Struct

from protocol import mailbox as m
from protocol.operations import OPERATIONS, Access, Nothing, Operation
from protocol.refusals import Refused
from town.agents.clients import Keys, Unreachable, connect
from town.agents.llm.leases import keeping_leases
from town.agents.skills import skills_for
from town.agents.ticket import Ticket
from town.base.errors import InputError
from town.server.mcp.tools import tool_server


class Briefing(Struct, frozen=True):
    name: str
    role: str
    run: m.RunInfo
    instructions: str


# Many hosts never show a server's instructions to the model, so the skills are a tool's result.
_DESCRIBE = Operation[Nothing, Briefing](
    "describe",
    "Start here: your name, your role, the task and how to play.",
    Nothing,
    Briefing,
    tool="describe_run",
)


@asynccontextmanager
async def open_participant(ticket: Ticket) -> AsyncIterator[Server[Any]]:
    """Join the run, and give a server whose tools act in that session. Raises `InputError`, `Unreachable`."""
    # A host may sit idle for hours, and the town may come and go meanwhile: HTTP holds nothing open.
    async with connect(ticket.url, Keys(ticket.run_id), "http") as client:
        try:
            run = (await client.join(ticket.join_request())).run
        except Refused as refusal:
            raise InputError(f"the town refused the join. {refusal.reason}") from None
        role = run.roles[ticket.name]
        seat = Briefing(ticket.name, role, run, "\n\n".join(skill.body for skill in skills_for(role)))
        async with keeping_leases(client, run.lease_seconds) as town:

            async def call(operation: Operation[Any, Any], request: Any, _key: str) -> object:
                try:
                    return seat if operation is _DESCRIBE else await town.call(operation, request)
                except Unreachable as error:
                    raise Refused("unavailable", str(error)) from None

            tools = [_DESCRIBE, *(row for row in OPERATIONS.values() if row.access is Access.SESSION)]
            hint = f"You are {ticket.name} in a Town run. Call describe_run first."
            yield tool_server("town", tools, call, instructions=hint)
