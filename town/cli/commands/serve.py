import os

import click

from town.cli.options import Seconds, Section, host_option, port_option
from town.cli.output import say

SECTION = Section.SERVE


@click.command("serve", epilog="Example: town serve --port 8477")
@host_option
@port_option(8477)
@click.option("--store", metavar="PATH", help="The SQLite file. Default: town.db under TOWN_HOME.")
@click.option(
    "--heartbeat", type=Seconds(), default=10.0, show_default=True, help="How often WebSocket clients ping."
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name that a proxy reaches this daemon under."
)
def command(host: str, port: int, store: str | None, heartbeat: float, allow_host: tuple[str, ...]) -> None:
    """Run the daemon, over HTTP and WebSockets.

    The admin token is read from TOWN_ADMIN_TOKEN, or from the file admin-token under TOWN_HOME.
    """
    import trio

    from town.base.places import home
    from town.server.daemon import ADMIN_TOKEN_FILE, Settings, run_daemon

    def on_ready(url: str) -> None:
        say(f"listening on {url}")
        if not os.environ.get("TOWN_ADMIN_TOKEN"):
            say(f"The admin token is in {home() / ADMIN_TOKEN_FILE}", err=True)

    trio.run(run_daemon, Settings(host, port, store, heartbeat, allow_host), on_ready)
