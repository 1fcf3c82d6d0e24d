import sys
from pathlib import Path

import click

from town.base.errors import CheckFailed
from town.cli.evidence_options import integrity_option, provenance, signer_option
from town.cli.options import Section, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("verify-receipt", epilog="Example: town verify-receipt receipt.json --bundle runs/run-1a2b3c")
@click.argument("receipt", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--bundle",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Also verify this bundle, and check the receipt against it.",
)
@signer_option
@integrity_option
@json_option
def command(
    receipt: Path, bundle: Path | None, signer: str | None, integrity_only: bool, as_json: bool
) -> None:
    """Check a receipt's signature and, with its bundle, its claims."""
    from town.evidence.receipts import check_receipt, describe, require_replayed
    from town.evidence.verify import verify

    verified = verify(bundle, integrity_only=integrity_only) if bundle else None
    try:
        checked = check_receipt(receipt, verified, signer=signer)
        if not integrity_only:
            require_replayed(checked)
    except CheckFailed as problem:
        if as_json:
            print_json({"ok": False, "problems": [str(problem)]})
        else:
            say(f"{problem}\nNOT VERIFIED")
        sys.exit(1)
    if as_json:
        replayed = bool(verified and verified.replayed)
        print_json(
            {
                "ok": True,
                "problems": [],
                "bundle_checked": bool(verified),
                "replayed": replayed,
                "receipt": checked,
            }
        )
    elif verified:
        say("\n".join([*describe(checked), "The receipt agrees with the bundle.", provenance(verified)[-1]]))
    else:
        say("\n".join([*describe(checked), "SIGNATURE VALID. To check the claims too, give --bundle."]))
