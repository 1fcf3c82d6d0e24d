"""The servers under `town atp`."""

import os
from typing import Any

import click

from town.cli.atp.reach import daemon_url, reaching, url_option
from town.cli.commands import serve
from town.cli.options import port_option
from town.cli.output import say
from town.cli.serve_options import engine_options, store_option


@click.command("serve-mcp", epilog="Example: town atp serve-mcp --url http://127.0.0.1:8477")
@click.option(
    "--transport",
    type=click.Choice(["stdio", "streamable-http"], case_sensitive=False),
    default="stdio",
    show_default=True,
    help="streamable-http listens on loopback, at /mcp.",
)
@port_option(8765)
@url_option
@store_option
@engine_options
def serve_mcp(transport: str, port: int, **options: Any) -> None:
    """Give an MCP host the atp_* tools.

    Each takes api_key. On stdio, TOWN_API_KEY stands in for a missing one.
    """
    import trio

    from protocol.refusals import Refused
    from town.agents.clients import Unreachable
    from town.base.serving.hosting import listen
    from town.server.mcp import serve_http, serve_stdio
    from town.server.task_tools import task_tools

    url = daemon_url(options)
    own_key = os.environ.get("TOWN_API_KEY", "").strip() if transport == "stdio" else ""

    async def main() -> None:
        async with reaching(url, options, runs_tasks=True) as ask:

            async def perform(operation: Any, request: Any, key: str) -> object:
                try:
                    return await ask(operation, request, key or own_key)
                except Unreachable as error:
                    raise Refused("unavailable", str(error)) from None

            if transport == "stdio":
                await serve_stdio(task_tools(perform))
            else:
                listener = listen("127.0.0.1", port)
                say(f"listening on {listener.url}/mcp")
                await serve_http(task_tools(perform), listener)

    trio.run(main)


COMMANDS = (serve.alias("serve-api", "town atp", port=8000), serve_mcp)
