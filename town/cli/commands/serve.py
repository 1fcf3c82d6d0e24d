from copy import copy
from typing import Any

import click

from town.cli.options import Section, host_option, port_option
from town.cli.output import say
from town.cli.serve_options import daemon_options, settings_of

SECTION = Section.SERVE


@click.command("serve", epilog="Example: town serve --port 8477")
@host_option
@port_option(8477)
@daemon_options
def command(**options: Any) -> None:
    """Run the daemon: REST, WebSockets, A2A and MCP.

    The admin token is read from TOWN_ADMIN_TOKEN, or from the file admin-token under TOWN_HOME.
    """
    import trio

    from town.base.places import home
    from town.server.daemon import run_daemon
    from town.service.assembly import ADMIN_TOKEN_FILE
    from town.service.settings import is_loopback

    settings = settings_of(options)

    def on_ready(url: str) -> None:
        say(f"listening on {url}")
        if not settings.admin_token:
            say(f"The admin token is in {home() / ADMIN_TOKEN_FILE}", err=True)
        if not (settings.tls_cert or is_loopback(settings.host)):
            say(
                "Keys will cross the network in the clear. Give --tls-cert, or put a TLS proxy in front.",
                err=True,
            )

    trio.run(run_daemon, settings, on_ready)


def alias(name: str) -> click.Command:
    same = copy(command)
    same.name, same.short_help = name, "The same as town serve."
    return same
