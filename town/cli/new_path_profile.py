"""`town new path-profile`."""

import shlex
from pathlib import Path

import click

from town.base.files import write_output
from town.cli.options import Seconds, json_option
from town.cli.output import print_json, say
from town.cli.path_options import ca_file_option, header_option


@click.command("path-profile", epilog="Example: town new path-profile --url http://127.0.0.1:8940")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--url", required=True, help="The address of a running A2A agent.")
@header_option
@ca_file_option
@click.option("--timeout", type=Seconds(), default=15, show_default=True, help="The total, in seconds.")
@json_option
def command(
    file: Path | None, url: str, headers: tuple[str, ...], ca_file: Path | None, timeout: float, as_json: bool
) -> None:
    """Draft a Path profile from an agent's card.

    FILE is named after the agent unless you give it. The agent is sent no message.
    """
    import trio

    from protocol.records import Json
    from town.agents.a2a.client import Connection
    from town.agents.a2a.credentials import auth_headers
    from town.agents.a2a.discovery import discover
    from town.base.errors import CheckFailed, InputError
    from town.base.http import HttpFailure, new_client
    from town.base.redaction import Redactor
    from town.base.urls import bare_url, normalise_url
    from town.path.draft import draft_name, draft_profile
    from town.path.probe import as_failure

    shown, auth = bare_url(normalise_url(url)), auth_headers(headers)

    async def fetch() -> Json:
        async with new_client(ca_file) as http:
            return (await discover(Connection(http, trio.current_time() + timeout, auth), url)).card

    try:
        card = Redactor.for_address(url, auth)(trio.run(fetch))
    except HttpFailure as failure:
        seen = as_failure(failure)
        raise CheckFailed(f"{shown}: expected an agent card; saw {seen}. {seen.fix}") from None
    file = file or Path(draft_name(card))
    file = file if file.suffix else file.with_suffix(".yaml")
    if file.exists():
        raise InputError(f"{file}: the file exists. Name another.")
    write_output(file, draft_profile(card).encode())
    run = shlex.join(["town", "test-agent", "--url", shown, "--path-profile", str(file)])
    if as_json:
        print_json({"files": [file], "next": run})
    else:
        say(f"Wrote {file}. Edit its request and what it expects, then run:\n  {run}")
