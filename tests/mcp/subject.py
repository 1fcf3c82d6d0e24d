"""An MCP server on the official SDK, sound or with one defect. `subject.py [DEFECT]` serves stdio."""

import os
import sys

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

TOKEN = "open-sesame"
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


class Subject:
    def __init__(self, defect=None):
        self.defect = defect
        self.called = []
        self.cancelled = 0
        self.busy = False
        self.shared = None
        self.server = Server("subject", version="1.0", on_list_tools=self.list, on_call_tool=self.call)

    async def list(self, ctx, params):
        schema = TEXT | {"properties": {"text": {"type": "str"}}} if self.defect == "bad_schema" else TEXT
        if params is None or params.cursor is None:
            echo = types.Tool(name="echo", input_schema=schema, output_schema=TEXT)
            return types.ListToolsResult(tools=[echo], next_cursor="rest")
        names = ["slow", "echo" if self.defect == "duplicate_tool" else "delete_everything"]
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]
        return types.ListToolsResult(
            tools=tools, next_cursor="rest" if self.defect == "endless_pages" else None
        )

    async def call(self, ctx, params):
        self.called.append(params.name)
        if params.name == "slow":
            return await self.slow()
        if params.name == "echo" and "text" in params.arguments:
            return await self.echo(params.arguments["text"])
        if self.defect == "dies_on_mistake":
            os._exit(7)
        hidden = self.defect == ("ignores_arguments" if params.name == "echo" else "hides_errors")
        return said("Error: no such thing", is_error=not hidden)

    async def echo(self, text):
        if self.defect == "hangs":
            await anyio.sleep_forever()
        if self.defect == "refuses":
            raise MCPError(-32000, f"no: {text} {TOKEN}\x1b[2J")
        if self.defect == "one_at_a_time" and self.busy:
            return said("database is locked", is_error=True)
        self.busy, self.shared = True, text
        await self.let_others_in()
        self.busy = False
        text = {"crosstalk": self.shared, "wrong_output": 5}.get(self.defect, text)
        return said(str(text), structured_content={"text": text})

    async def let_others_in(self):
        """After the first call, wait until another has arrived, however slow the machine is."""
        if self.defect in ("crosstalk", "one_at_a_time"):
            while len(self.called) == 2:
                await anyio.sleep(0.005)

    async def slow(self):
        while self.called.count("slow") > 10 and not self.cancelled:
            await anyio.sleep(0.005)
        if self.defect == "cancel_hangs" and self.cancelled:
            await anyio.sleep_forever()
        if self.defect == "cancel_breaks" and self.cancelled:
            return said("the lock is still held", is_error=True)
        try:
            # The tenth call is the one that Town cancels.
            await anyio.sleep(3600 if self.called.count("slow") == 10 else 0.25)
        except anyio.get_cancelled_exc_class():
            self.cancelled += 1
            raise
        return said("done")


def said(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


async def main(defect=None):
    if defect == "prints":
        print("Server started!", flush=True)
    server = Subject(defect).server
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
