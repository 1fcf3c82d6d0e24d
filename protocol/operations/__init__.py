"""The operation table. REST, WebSocket, MCP, OpenAPI and the clients are all derived from it."""

from typing import Any

from protocol.operations import admin, pools, runs, tasks
from protocol.operations._operation import Access, Nothing, Operation, Route

OPERATIONS: dict[str, Operation[Any, Any]] = {
    row.name: row
    for module in (runs, tasks, pools, admin)
    for row in vars(module).values()
    if isinstance(row, Operation)
}

__all__ = ["OPERATIONS", "Access", "Nothing", "Operation", "Route"]
