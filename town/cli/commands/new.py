import click

from town.cli import new_path_profile
from town.cli.options import Section

SECTION = Section.BUILD


@click.group("new", epilog="Example: town new agent my-agent")
def command() -> None:
    """Start a scenario, plugin, role, skill, agent or profile from one that works."""


command.add_command(new_path_profile.command)
