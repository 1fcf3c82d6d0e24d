import os

import click

from town.base.errors import InputError
from town.cli.options import Section

SECTION = Section.START

_SHELLS = ("bash", "zsh", "fish")
_AMENDMENTS = {
    # Click's fish script cuts a description, or a file's name, at its first comma.
    'string split ","': 'string split --max 1 ","',
    # Zsh has no completion until compinit has run, and a new .zshrc does not run it.
    " compdef ": " (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i; }\n    compdef ",
}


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
    source = script(ctx.find_root().command, {}, "town", "_TOWN_COMPLETE").source()
    for clicks, ours in _AMENDMENTS.items():
        source = source.replace(clicks, ours)
    click.echo(source)
