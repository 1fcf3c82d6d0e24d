from __future__ import annotations

import os
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

from town.cli.options import Seconds, Section, json_option, junit_option, out_option, port_option

SECTION = Section.TEST


@click.group("mcp", epilog="Example: town mcp test --cmd 'python server.py'")
def command() -> None:
    """Test an MCP server, or let an MCP host play a role."""


def _calls(_ctx: click.Context, _param: click.Parameter, values: Iterable[str]) -> list[tuple[str, Any]]:
    from town.base.json_values import JsonError, parse_json

    calls = []
    for text in values:
        tool, _, written = text.partition("=")
        try:
            arguments = parse_json(written or "{}")
        except JsonError:
            arguments = None
        if len(tool.split()) != 1 or "{" in tool or not isinstance(arguments, dict):
            raise click.BadParameter(
                """write it as TOOL, or with a JSON object as 'TOOL={"key": "value"}'."""
            )
        calls.append((tool.strip(), arguments))
    return calls


@command.command(
    epilog="""Example: town mcp test --cmd "python server.py" --call 'echo={"text": "$nonce"}'"""
)
@click.option("--cmd", metavar="COMMAND", help="Start this command, and speak over its stdin and stdout.")
@click.option("--url", metavar="URL", help="The endpoint of a running server, over streamable HTTP.")
@click.option(
    "--call",
    "calls",
    multiple=True,
    metavar="TOOL[=JSON]",
    callback=_calls,
    help="A tool that is safe to call 15 times; no other is called. $nonce differs in each call.",
)
@click.option(
    "--read-back",
    multiple=True,
    metavar="TOOL[=JSON]",
    callback=_calls,
    help="A tool that must show what each acknowledged --call wrote. $nonce is that call's.",
)
@click.option(
    "--must-fail",
    multiple=True,
    metavar="TOOL[=JSON]",
    callback=_calls,
    help="A call that cannot succeed, and must be flagged as an error.",
)
@click.option(
    "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="For --url. Or set TOWN_MCP_HEADERS."
)
@click.option("--revision", metavar="DATE", help="Insist on one MCP revision. [default: the server's newest]")
@click.option("--timeout", type=Seconds(), default=30, show_default=True, help="For the whole test.")
@out_option
@junit_option
@json_option
def test(
    cmd: str | None,
    url: str | None,
    calls: list[tuple[str, Any]],
    read_back: list[tuple[str, Any]],
    must_fail: list[tuple[str, Any]],
    headers: tuple[str, ...],
    revision: str | None,
    timeout: float,
    out: Path,
    junit: Path | None,
    as_json: bool,
) -> None:
    """Probe a server's handshake, tools, errors, overlap and cancel."""
    if (cmd is None) == (url is None):
        raise click.UsageError("Give either --cmd or --url.")
    if headers and url is None:
        raise click.UsageError("--header goes with --url.")

    started = time.monotonic()
    import trio

    from town.agents.a2a.credentials import auth_headers
    from town.agents.connectors import Connector
    from town.cli.output import conclude, show_tail
    from town.evidence.bundle import STATE
    from town.path.mcp.exercises import Call
    from town.path.mcp.http import HttpTransport
    from town.path.mcp.run import probe
    from town.path.mcp.stdio import LOG, StdioTransport

    tools = [tool for tool, _ in calls + read_back + must_fail]
    transport = (
        StdioTransport(Connector("cmd", cmd or "").argv)
        if url is None
        else HttpTransport(url, auth_headers(headers, "TOWN_MCP_HEADERS"), tools)
    )
    named, reads, failing = ([Call(*call) for call in given] for given in (calls, read_back, must_fail))
    limits = {"timeout_s": timeout, "spent_s": time.monotonic() - started}
    bundle = trio.run(
        partial(
            probe, transport, named, read_back=reads, must_fail=failing, revision=revision, out=out, **limits
        )
    )
    if bundle.result.stages[0].status == "failed":
        show_tail("the server", bundle.path / STATE / LOG)
    conclude(bundle, as_json=as_json, junit=junit)


@command.command(epilog="Example: town mcp serve --url http://127.0.0.1:8477 --run run-1a2b3c --name seller")
@click.option("--url", envvar="TOWN_URL", show_envvar=True, required=True, help="The town's address.")
@click.option("--run", "run_id", envvar="RUN_ID", show_envvar=True, required=True, help="The run's id.")
@click.option("--name", envvar="NAME", show_envvar=True, required=True, help="The participant to play.")
@click.option("--token", envvar="TOKEN", show_envvar=True, help="Its join token, unless TOWN_GRANT is set.")
@click.option(
    "--transport",
    type=click.Choice(["stdio", "streamable-http"], case_sensitive=False),
    default="stdio",
    show_default=True,
    help="streamable-http listens on loopback, at /mcp, and asks for the join token as a bearer token.",
)
@port_option(8765)
def serve(url: str, run_id: str, name: str, token: str | None, transport: str, port: int) -> None:
    """Give an MCP host the tools of one participant in a run."""
    grant = os.environ.get("TOWN_GRANT", "")
    if not (token or grant):
        raise click.UsageError("Give the join token with --token, or set TOKEN or TOWN_GRANT.")
    if transport != "stdio" and not (token or "").strip():
        raise click.UsageError("Over HTTP the host must send the join token. Give it with --token or TOKEN.")

    import trio

    from town.agents.ticket import Ticket
    from town.base.serving.hosting import listen
    from town.base.urls import normalise_url
    from town.cli.output import say
    from town.server.mcp import PATH, serve_http, serve_stdio
    from town.server.mcp.participant import open_participant

    ticket = Ticket(normalise_url(url), run_id.strip(), name.strip(), Path(), (token or "").strip(), grant)

    async def run() -> None:
        async with open_participant(ticket) as server:
            if transport == "stdio":
                await serve_stdio(server)
            else:
                listener = listen("127.0.0.1", port)
                say(f"listening on {listener.url}{PATH}")
                await serve_http(server, listener, bearer=ticket.token)

    try:
        trio.run(run)
    except* KeyboardInterrupt:
        pass  # A signal is how a server is stopped.
