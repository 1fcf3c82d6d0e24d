from pathlib import Path

import click

from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, print_report

SECTION = Section.EVIDENCE


@click.command("report", epilog="Example: town report runs/run-1a2b3c4d5e6f")
@bundle_argument
@click.option("--markdown", is_flag=True, help="Print it as Markdown.")
@json_option
def command(bundle: Path, markdown: bool, as_json: bool) -> None:
    """Show a bundle's stages and verdict."""
    from town.evidence.digests import open_unchanged
    from town.evidence.report import render_markdown

    opened = open_unchanged(bundle)
    if as_json:
        print_json(opened.result)
    elif markdown:
        click.echo(render_markdown(opened), nl=False)
    else:
        print_report(opened)
