import sys
from pathlib import Path

import click

from town.cli.evidence_options import integrity_option, provenance, provenance_json, signer_option
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("verify", epilog="Example: town verify runs/run-1a2b3c4d5e6f")
@bundle_argument
@signer_option
@integrity_option
@json_option
def command(bundle: Path, signer: str | None, integrity_only: bool, as_json: bool) -> None:
    """Check a bundle's digests and signature, and replay its verdict."""
    from town.evidence.verify import verify

    found = verify(bundle, signer=signer, integrity_only=integrity_only)
    if as_json:
        print_json({"ok": found.ok, "problems": found.problems, **provenance_json(found)})
    elif found.ok:
        fingerprint = found.require().manifest.bundle_fingerprint
        say(f"The five records match the manifest and each other: {fingerprint}")
        say("\n".join(provenance(found)))
    else:
        say("\n".join([*found.problems, "NOT VERIFIED"]))
    sys.exit(0 if found.ok else 1)
