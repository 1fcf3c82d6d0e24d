from pathlib import Path

import click

from town.base.files import write_output
from town.cli.options import Section, json_option
from town.cli.output import print_json, say

SECTION = Section.BUILD


@click.command("schemas", epilog="Example: town schemas track-profile > profile.schema.json")
@click.argument("name", required=False)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Write the files to this folder."
)
@json_option
def command(name: str | None, out: Path | None, as_json: bool) -> None:
    """List, print or write the JSON Schemas of Town's files, and its OpenAPI document."""
    from town.base.errors import InputError
    from town.base.text import unknown
    from town.evidence.bundle import encode_record
    from town.schemas import NAMES, file_name, schema

    if name is not None and name.lower() not in NAMES:
        raise InputError(unknown("schema", name, NAMES))
    names = [name.lower()] if name else list(NAMES)
    if out is not None:
        for each in names:
            write_output(out / file_name(each), encode_record(schema(each)))
        names = [str(out / file_name(each)) for each in names]
    if name and out is None:
        print_json(schema(names[0]))
    elif as_json:
        print_json(names)
    else:
        say("\n".join(names))
