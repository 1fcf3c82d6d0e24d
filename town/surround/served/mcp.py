"""The profile's tools as an MCP server."""

import json
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from protocol.canonical import canonical_bytes
from town.base.text import unknown
from town.surround.backstage import Backstage, Declined, Dropped
from town.surround.checks.v1.profile import Tool
from town.surround.served.web import hang_up, json_body
from town.version import __version__


def mcp_tools(backstage: Backstage) -> Server[Any]:
    tools = backstage.profile.tools

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listing(name, tool) for name, tool in tools.items()])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        request: Any = context.request
        if params.name not in tools:
            raise MCPError(
                types.INVALID_PARAMS, str(backstage.stray(404, unknown("tool", params.name, tools)))
            )
        try:
            # The SDK lets through NaN and any depth, which no record can hold.
            arguments = json_body(backstage, json.dumps(params.arguments or {}).encode())
            result = await backstage.call_tool(params.name, arguments, request.headers, "mcp")
        except Declined as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        except Dropped:
            hang_up(request.scope)
            return types.CallToolResult(content=[])
        except Exception as error:
            raise backstage.crashed(error) from error
        text = result if isinstance(result, str) else canonical_bytes(result).decode()
        return types.CallToolResult(
            content=[types.TextContent(text=text)],
            structured_content=result if isinstance(result, dict) else None,
        )

    return Server("town-surround", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)


def _listing(name: str, tool: Tool) -> types.Tool:
    properties = {word: {"type": kind} for word, kind in tool.arguments.items()}
    schema = {"type": "object", "properties": properties, "required": tool.required}
    return types.Tool(name=name, description=tool.description, input_schema=schema)
