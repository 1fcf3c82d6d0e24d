"""The operations on tasks, transcripts and pools, as MCP tools."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

import trio

from protocol.operations import OPERATIONS, Access, Operation
from town.base.serving.origins import App
from town.service.dispatcher import Caller, Dispatcher

if TYPE_CHECKING:
    from mcp.server import Server

    from town.server.mcp.tools import Perform

_INSTRUCTIONS = (
    "atp_run_task calls a function on a named agent. Send ATL as `source`, or describe the function and a "
    "model writes it once. What it loads or stipulates becomes signed facts, which other agents can import "
    "from a transcript or share through a pool. For a job, queue its tasks with atp_add_tasks. Then "
    "either call atp_work_pool until it is finished, or do each yourself: atp_next_task, then "
    "atp_complete_task or atp_fail_task. atp_pool_status has the results and errors."
)


def task_tools(perform: Perform) -> Server[Any]:
    from town.server.mcp import tool_server

    keyed = [operation for operation in OPERATIONS.values() if operation.access is Access.KEY]
    return tool_server("town-atp", keyed, perform, instructions=_INSTRUCTIONS, key_argument="api_key")


def with_task_tools(app: App, dispatcher: Dispatcher, nursery: trio.Nursery) -> App:
    """`app` with the tools at /mcp. The SDK is slow to import, so that waits for the first request."""
    mounts: list[App] = []
    mounting = trio.Lock()

    async def perform(operation: Operation[Any, Any], request: Any, key: str) -> object:
        return await dispatcher.call(Caller(bearer=key), operation, request)

    async def keep_mounted(task_status: trio.TaskStatus[App]) -> None:
        mcp = await trio.to_thread.run_sync(importlib.import_module, "town.server.mcp")
        async with mcp.mounted(task_tools(perform), app) as both:
            task_status.started(both)
            await trio.sleep_forever()

    async def routed(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["path"] not in ("/mcp", "/mcp/"):
            return await app(scope, receive, send)
        async with mounting:
            if not mounts:
                mounts.append(await nursery.start(keep_mounted))
        return await mounts[0](scope, receive, send)

    return routed
