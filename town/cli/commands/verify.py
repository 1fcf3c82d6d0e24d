import sys
from pathlib import Path

import click

from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("verify", epilog="Example: town verify runs/run-1a2b3c4d5e6f")
@bundle_argument
@json_option
def command(bundle: Path, as_json: bool) -> None:
    """Check a bundle's digests and bindings, and replay its verdict."""
    from town.evidence.verify import verify

    found = verify(bundle)
    if as_json:
        print_json({"ok": found.ok, "problems": found.problems, "replayed": found.replayed})
    elif found.ok and found.bundle is not None:
        result = found.bundle.result
        say(f"The five records match the manifest and each other: {found.bundle.manifest.bundle_fingerprint}")
        if found.replayed:
            say(f"VERIFIED: {result.evaluator_version} gives the recorded verdict, {result.verdict}.")
        else:
            say(
                f"INTACT: evaluator replay not checked; this Town lacks evaluator {result.evaluator_version}."
            )
    else:
        say("\n".join([*found.problems, "NOT VERIFIED"]))
    sys.exit(0 if found.ok else 1)
