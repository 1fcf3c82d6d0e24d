"""A server on the official MCP SDK, for tests to record."""

import socket

import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("depot", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def ship(order: str) -> dict[str, str]:
    return {"parcel": f"for {order}"}


@server.tool()
def stock(item: str) -> int:
    return 7


@server.resource("shop://policy")
def policy() -> str:
    return "30 days"


listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
