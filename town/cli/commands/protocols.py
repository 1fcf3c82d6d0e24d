from pathlib import Path

import click

from town.cli.catalog_output import catalog_option, print_entry
from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.BUILD


@click.command("protocols", epilog="Example: town protocols pr-220-1a2b3c4d")
@click.argument("name", required=False)
@catalog_option("protocols")
@json_option
def command(name: str | None, out: Path, as_json: bool) -> None:
    """List the imported pull requests, or show one."""
    from town.catalog.protocols import protocols

    if name is not None:
        print_entry(protocols(out).find(name), as_json=as_json)
    elif as_json:
        print_json(protocols(out).entries())
    elif entries := protocols(out).entries():
        rows = [(each.name, each.contents, each.verdict, each.status, each.title) for each in entries]
        print_table(["Protocol", "Holds", "Checks", "Status", "Title"], rows)
    else:
        say(f"There are no protocols in {out}. Add one with: town import-pr NUMBER")
