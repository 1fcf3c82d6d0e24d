import click

from town.cli.atp import keys, members, pricing, queue, serving, sharing, tasks
from town.cli.options import Section

SECTION = Section.TASKS


@click.group(
    "atp",
    commands=[
        *tasks.COMMANDS,
        *sharing.COMMANDS,
        *queue.COMMANDS,
        *members.COMMANDS,
        *keys.COMMANDS,
        *pricing.COMMANDS,
        *serving.COMMANDS,
    ],
    epilog="Example: town atp keygen --owner your-name",
)
def command() -> None:
    """Run tasks on agents, share their facts, and manage keys.

    With --url or TOWN_URL, a command calls that daemon. With neither, it works on the store itself, which a
    daemon may be serving at the same time.
    """
