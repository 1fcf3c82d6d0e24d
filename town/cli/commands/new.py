from pathlib import Path

import click

from town.cli import new_path_profile
from town.cli.options import Section, json_option
from town.cli.output import print_json, say

SECTION = Section.BUILD


@click.group("new", epilog="Example: town new agent my-agent")
def command() -> None:
    """Start an agent, scenario or plugin from one that works.

    Each template comes with a test. No file is ever overwritten.
    """


def _add(kind: str, summary: str, **arguments: str) -> None:
    """Add `town new KIND`. `arguments` holds an example of each argument of `scaffolds.new_KIND`."""

    @click.option(
        "--out", type=click.Path(file_okay=False, path_type=Path), default=".", help="The folder to write in."
    )
    @json_option
    def create(out: Path, as_json: bool, **given: str) -> None:
        from town.catalog import scaffolds

        made = getattr(scaffolds, f"new_{kind}")(**given, folder=out)
        if as_json:
            print_json(made)
        else:
            say(f"Wrote {', '.join(map(str, made.files))}\nTry it:  {made.next}\nTest it: {made.test}")

    example = f"Example: town new {kind} {' '.join(arguments.values())}"
    command.command(
        kind, help=summary, epilog=example, params=[click.Argument([each]) for each in arguments]
    )(create)


_add("agent", "An agent that plays the seller on the Track.", name="my-agent")
_add("profile", "A Track task of your own, with its faults.", name="my-task")
_add("scenario", "A Lab town, with agents and faults.", name="my-town")
_add("role", "A Lab role, with an invariant and a scenario.", name="my-role")
_add("plugin", "New rules for one of the Lab's layers.", layer="trust", plugin_id="mytrust.v1")
_add("skill", "Instructions that teach a model a role.", name="my.skill")
command.add_command(new_path_profile.command)
