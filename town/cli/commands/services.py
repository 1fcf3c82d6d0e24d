from pathlib import Path

import click

from town.cli.catalog_output import catalog_option, print_entry
from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.BUILD


@click.command("services", epilog="Example: town services paylite")
@click.argument("name", required=False)
@catalog_option("services")
@json_option
def command(name: str | None, out: Path, as_json: bool) -> None:
    """List the onboarded services, or show one."""
    from town.catalog.services import services

    if name is not None:
        pinned = services(out).find(name)
        if not as_json:
            calls = [(f"{c.method} {c.path}", c.effect, c.summary) for c in pinned.entry.operations]
            print_table(["Operation", "Effect", "Summary"], calls)
            say("")
        print_entry(pinned, as_json=as_json)
    elif as_json:
        print_json(services(out).entries())
    elif entries := services(out).entries():
        rows = [(each.name, len(each.operations), each.verdict, each.status, each.title) for each in entries]
        print_table(["Service", "Operations", "Checks", "Status", "Title"], rows)
    else:
        say(f"There are no services in {out}. Add one with: town onramp openapi.json")
