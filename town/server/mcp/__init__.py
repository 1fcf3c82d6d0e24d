"""The MCP surface: operations of the table as tools, in every revision, over stdio or streamable HTTP.

```python
async def call(operation, request, key):
    return await dispatcher.call(Caller(bearer=key), operation, request)

server = tool_server("atp", operations, call, key_argument="api_key")
await serve_stdio(server)                  # or serve_http(server, listener)
async with mounted(server, app) as both:   # /mcp beside an ASGI app
    await serve_app(both, listener)
```
"""

from town.server.mcp.tools import Perform, tool_server
from town.server.mcp.transports import PATH, mounted, serve_http, serve_stdio

__all__ = ["PATH", "Perform", "mounted", "serve_http", "serve_stdio", "tool_server"]
