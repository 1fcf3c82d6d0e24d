from pathlib import Path

import click

from town.cli.catalog_output import catalog_option, conclude_import
from town.cli.options import Section, json_option

SECTION = Section.BUILD


@click.command("onramp", epilog="Example: town onramp openapi.json --name paylite")
@click.argument("document", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--name", help="The service's name in the catalog.  [default: from its title]")
@catalog_option("services")
@json_option
def command(document: Path, name: str | None, out: Path, as_json: bool) -> None:
    """Turn an OpenAPI document into a service to review.

    Nothing is fetched and nothing is run. Exits 1 if a check fails; the candidate is pinned either way.
    """
    from town.catalog.services import onramp

    pinned = onramp(document, out, name=name)
    conclude_import(pinned, as_json=as_json)
