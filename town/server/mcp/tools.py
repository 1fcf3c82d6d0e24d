"""Operations as MCP tools."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from protocol.envelopes import Call, encode
from protocol.operations import Operation
from protocol.records import Json
from protocol.refusals import Refused
from town.agents.models.schemas import object_schema
from town.base.text import unknown
from town.server.bearer import bearer_in
from town.version import __version__

Perform = Callable[[Operation[Any, Any], Any, str], Awaitable[object]]
"""Takes an operation, its checked request and the caller's key, which may be empty. Raises `Refused`."""

_KEY_SCHEMA = {"type": "string", "description": "Your API key, unless the connection already carries one."}

logger = logging.getLogger("town.server")


class _Tool:
    def __init__(self, name: str, operation: Operation[Any, Any], key_argument: str | None) -> None:
        self.operation = operation
        arguments: Json = object_schema(operation.request) | {"additionalProperties": False}
        if key_argument is not None:
            arguments["properties"] |= {key_argument: _KEY_SCHEMA}
        # Before 2026-07-28 a structured result has to be an object.
        self._wrapped = not isinstance(operation.response, msgspec.StructMeta)
        result = msgspec.defstruct("Wrapped", [("result", operation.response)])
        self.listing = types.Tool(
            name=name,
            description=operation.summary,
            input_schema=arguments,
            output_schema=object_schema(result if self._wrapped else operation.response),
        )

    def read(self, arguments: Json) -> Any:
        """Raises `Refused`. Other surfaces ignore an unknown field, but a model should hear of its slip."""
        names = self.listing.input_schema["properties"]
        for name in arguments:
            if name not in names:
                raise Refused("invalid_request", unknown("argument", name, names))
        # NaN and lone surrogates are kept, so that the operation refuses them as it does everywhere.
        written = json.dumps(arguments, ensure_ascii=False, separators=(",", ":")).encode(
            errors="backslashreplace"
        )
        return self.operation.read(Call.carrying(0, self.operation.name, written))

    def result(self, response: object) -> types.CallToolResult:
        text = encode({"result": response} if self._wrapped else response).decode()
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=json.loads(text)
        )


def tool_server(
    name: str,
    operations: Iterable[Operation[Any, Any]],
    call: Perform,
    *,
    instructions: str | None = None,
    key_argument: str | None = None,
) -> Server[Any]:
    """A server for those of the operations that have a tool name.

    The caller's key is the argument named `key_argument`, or else the HTTP request's bearer token.
    """
    tools = {row.tool: _Tool(row.tool, row, key_argument) for row in operations if row.tool is not None}

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.listing for tool in tools.values()])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if (tool := tools.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, unknown("tool", params.name, tools))
        arguments = dict(params.arguments or {})
        headers = {} if context.request is None else context.request.headers
        key = (key_argument and arguments.pop(key_argument, None)) or bearer_in(headers)
        try:
            return tool.result(await call(tool.operation, tool.read(arguments), str(key).strip()))
        except Refused as refusal:
            return _error(refusal)
        except Exception:
            logger.exception("%s failed", params.name)
            return _error(Refused("internal_error"))

    return Server(
        name,
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # Otherwise the SDK lists every tool on each call, to look for arguments that travel as headers.
        get_tool_input_schema=lambda _name: None,
    )


def _error(refusal: Refused) -> types.CallToolResult:
    text = encode({"error": refusal.error()}).decode()
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
