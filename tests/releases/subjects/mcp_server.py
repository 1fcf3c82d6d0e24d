"""A server on the official MCP SDK, whose tool works in a thread. It serves stdio, or with `http`, that."""

import sys
import time

import anyio
from web import listen, run

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("stock", log_level="ERROR")


@server.tool()
async def stock(item: str) -> str:
    await anyio.to_thread.run_sync(time.sleep, 0.6)
    return f"7 of {item} in stock"


if sys.argv[1:] == ["http"]:
    run(server.streamable_http_app(), listen()[0])
else:
    server.run()
