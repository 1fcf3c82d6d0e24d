from pathlib import Path

import click

from town.cli.evidence_options import integrity_option, provenance, provenance_json
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("mirror", epilog="Example: town mirror runs/run-1a2b3c4d5e6f /backup/mirror-a")
@bundle_argument
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@integrity_option
@json_option
def command(bundle: Path, folder: Path, integrity_only: bool, as_json: bool) -> None:
    """Copy a verified bundle to a folder, without its private state."""
    from town.evidence.mirrors import mirror

    copy = mirror(bundle, folder, integrity_only=integrity_only)
    if as_json:
        print_json({"bundle": copy.path, "new": copy.is_new, **provenance_json(copy.verified)})
    else:
        say("\n".join(provenance(copy.verified)))
        say(f"{'Mirrored to' if copy.is_new else 'Already mirrored at'} {copy.path}")
        say(f"Fingerprint: {copy.verified.require().manifest.bundle_fingerprint}")
