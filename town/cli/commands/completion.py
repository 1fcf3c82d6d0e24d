import os

import click

from town.base.errors import InputError
from town.cli.options import Section

SECTION = Section.START

_SHELLS = ("bash", "zsh", "fish")


@click.command("completion", epilog="Example: town completion bash >> ~/.bashrc")
@click.argument("shell", type=click.Choice(_SHELLS, case_sensitive=False), required=False)
@click.pass_context
def command(ctx: click.Context, shell: str | None) -> None:
    """Print the script that makes Tab complete commands and names.

    With no argument, it is for the shell in SHELL.
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell or os.path.basename(os.environ.get("SHELL", "")))
    if script is None:
        raise InputError(f"name your shell: {', '.join(_SHELLS)}.")
    click.echo(script(ctx.find_root().command, {}, "town", "_TOWN_COMPLETE").source())
