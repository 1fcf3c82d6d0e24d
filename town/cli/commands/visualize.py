import sys
from pathlib import Path

import click

from town.base.files import write_output
from town.cli.evidence_options import derived_file, integrity_option, provenance_json
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("visualize", epilog="Example: town visualize runs/run-1a2b3c4d5e6f --open")
@bundle_argument
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: town.html in the bundle]"
)
@click.option("--open", "open_it", is_flag=True, help="Open the page in your browser.")
@integrity_option
@json_option
def command(bundle: Path, out: Path | None, open_it: bool, integrity_only: bool, as_json: bool) -> None:
    """Draw a run as one HTML file that needs no network."""
    from town.evidence.bundle import VIEWER, open_bundle
    from town.evidence.verify import verify
    from town.evidence.viewer import render_viewer

    page = derived_file(bundle, VIEWER, out)
    verified = verify(bundle, integrity_only=integrity_only)
    write_output(page, render_viewer(verified.bundle or open_bundle(bundle), verified))
    if as_json:
        print_json(
            {"page": page, "ok": verified.ok, "problems": verified.problems, **provenance_json(verified)}
        )
    else:
        say("\n".join([*(f"NOT VERIFIED: {problem}" for problem in verified.problems), f"Viewer: {page}"]))
    if open_it:
        click.launch(page.absolute().as_uri())
    sys.exit(0 if verified.ok else 1)
