import os
import sys

import click

from town.base.errors import InputError
from town.cli.options import Section, host_option, port_option
from town.cli.output import say

SECTION = Section.START


def has_terminal() -> bool:
    return os.isatty(0) and sys.stdout.isatty() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


@click.command("ui", epilog="Example: town ui --web --kiosk --allow url:http://127.0.0.1:8940")
@click.option("--web", is_flag=True, help="Serve it to a browser.")
@click.option("--kiosk", is_flag=True, help="For strangers: only what comes with Town can be run.")
@click.option(
    "--allow",
    multiple=True,
    metavar="KIND:VALUE",
    help="Let a kiosk's visitors use exactly this command:, file:, layer:, model:, repo: or url:.",
)
@host_option
@port_option(8478)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="A name under which a proxy serves the kiosk."
)
@click.option("--visitors", type=click.IntRange(1), default=8, show_default=True, help="The most at once.")
@click.pass_context
def command(
    ctx: click.Context,
    web: bool,
    kiosk: bool,
    allow: tuple[str, ...],
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    visitors: int,
) -> None:
    """Open the interactive town, in this terminal or in a browser."""
    from town.ui.kiosk import Kiosk

    if (allow or allow_host) and not kiosk:
        raise InputError(f"{'--allow' if allow else '--allow-host'} is for a kiosk. Add --kiosk.")
    rules = Kiosk.allowing(allow) if kiosk else None
    if web:
        import trio

        from town.ui.web import Site, serve_site

        trio.run(serve_site, Site(rules, visitors), host, port, allow_host, say)
        return
    for name in ("host", "port", "allow_host", "visitors"):
        if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"--{name.replace('_', '-')} is for a browser. Add --web.")
    if not has_terminal():
        raise InputError("the interactive town needs a terminal. Use --web, or see town --help.")

    from town.ui.app import open_town

    sys.exit(open_town(rules))
