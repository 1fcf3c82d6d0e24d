import click

from town.cli.options import Section

SECTION = Section.BUILD


@click.group("new", epilog="Example: town new agent my-agent")
def command() -> None:
    """Start a scenario, plugin, role, skill, agent or profile from one that works."""
