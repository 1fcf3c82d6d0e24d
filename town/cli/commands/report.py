from pathlib import Path

import click

from town.cli.evidence_options import integrity_option
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, print_report

SECTION = Section.EVIDENCE


@click.command("report", epilog="Example: town report runs/run-1a2b3c4d5e6f")
@bundle_argument
@click.option("--markdown", is_flag=True, help="Print it as Markdown.")
@integrity_option
@json_option
def command(bundle: Path, markdown: bool, integrity_only: bool, as_json: bool) -> None:
    """Verify a bundle, and show its stages and verdict."""
    import msgspec

    from town.evidence.report import render_markdown
    from town.evidence.verify import verify

    verified = verify(bundle, integrity_only=integrity_only)
    opened = verified.require()
    if as_json:
        print_json({**msgspec.to_builtins(opened.result), "replayed": verified.replayed})
    elif markdown:
        click.echo(render_markdown(opened), nl=False)
    else:
        print_report(opened)
