"""The options of `town test-agent` that choose the Path."""

from __future__ import annotations

from pathlib import Path

import click

from town.cli.options import completing, stacked

_FILE = click.Path(dir_okay=False, path_type=Path)
header_option = click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Send this to the agent; it is never recorded. Also read from TOWN_A2A_HEADERS, one a line.",
)
ca_file_option = click.option("--ca-file", type=_FILE, help="Trust only these certificate authorities.")
path_options = stacked(
    click.option("--url", help="The address of a running A2A agent."),
    click.option(
        "--path-profile",
        metavar="NAME|FILE",
        shell_complete=completing("path"),
        help="a2a-capability-fulfillment (the default), a2a-quote-intent, a2a-resilience, or your own.",
    ),
    click.option("--index", type=_FILE, help="Find the agent in this JSON index, in place of --url."),
    click.option("--agent-name", help="The agent's name in the index."),
    click.option("--pin-card-digest", metavar="sha256:HEX", help="Stop unless the agent's card is this one."),
    header_option,
    ca_file_option,
    click.option("--strict", is_flag=True, help="Fail for a risk too."),
    click.option("--baseline", type=_FILE, help="Exit 0 if only the failures in this file occur."),
    click.option("--update-baseline", is_flag=True, help="Write this run's failures to the --baseline file."),
)
PATH_OPTION_NAMES = (
    "url",
    "path_profile",
    "index",
    "agent_name",
    "pin_card_digest",
    "headers",
    "ca_file",
    "strict",
    "baseline",
    "update_baseline",
)
"""The keywords that `path_options` adds. Each is false unless the user gave it."""
