from copy import copy
from typing import Any

import click

from town.cli.options import Section, host_option, port_option
from town.cli.output import say
from town.cli.serve_config import configurable
from town.cli.serve_options import daemon_options, settings_of

SECTION = Section.SERVE


@configurable
@click.command("serve", epilog="Example: town serve --port 8477")
@host_option
@port_option(8477)
@daemon_options
def command(**options: Any) -> None:
    """Run the daemon: REST, WebSockets, A2A and MCP.

    The admin token is read from TOWN_ADMIN_TOKEN, or from the file admin-token under TOWN_HOME.
    A flag beats its variable, which beats the file of --config.
    """
    import logging

    import trio

    from town.base.places import home
    from town.server.daemon import run_daemon
    from town.server.logs import start_logging
    from town.service.assembly import ADMIN_TOKEN_FILE
    from town.version import __version__

    settings = settings_of(options)
    start_logging(options["log_level"], options["log_format"])
    logger = logging.getLogger("town.server")

    def on_ready(url: str) -> None:
        say(f"listening on {url}")
        logger.info("started", extra={"url": url, "version": __version__})
        if not settings.admin_token:
            logger.info("the admin token is in %s", home() / ADMIN_TOKEN_FILE)

    trio.run(run_daemon, settings, on_ready)
    logger.info("stopped")


def alias(name: str, group: str = "town", port: int = 8477) -> click.Command:
    same = copy(command)
    same.params = [copy(it) for it in command.params]
    next(it for it in same.params if it.name == "port").default = port
    same.name, same.short_help = name, "The same as town serve."
    same.epilog = f"Example: {group} {name} --port {port}"
    return same
