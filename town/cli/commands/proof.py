import sys
import time
from pathlib import Path

import click

from town.base.errors import CheckFailed
from town.base.files import write_output
from town.cli.evidence_options import derived_file, signer_option, signing_identity
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE

_FRESHNESS_DAYS_MAX = 36_500


@click.command("proof", epilog="Example: town proof runs/run-1a2b3c4d5e6f --freshness-days 7")
@bundle_argument
@click.option("--freshness-days", default=30.0, show_default=True, help="How long a run stays fresh.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: badge.svg in the bundle]"
)
@signer_option
@json_option
def command(bundle: Path, freshness_days: float, out: Path | None, signer: str | None, as_json: bool) -> None:
    """Make the TOWN-TESTED badge from passed, fresh and complete evidence.

    The badge rests on the bundle's receipt. If there is none, the operator signs one.
    """
    from town.evidence.bundle import BADGE, RECEIPT, encode_record
    from town.evidence.proof import Badge, refusals
    from town.evidence.receipts import check_receipt, draft_receipt
    from town.evidence.signatures import sign
    from town.evidence.verify import verify

    if not 0 <= freshness_days <= _FRESHNESS_DAYS_MAX:
        raise click.BadParameter(f"give 0 to {_FRESHNESS_DAYS_MAX:,} days.", param_hint="--freshness-days")
    path = derived_file(bundle, BADGE, out)
    verified = verify(bundle, signer=signer, integrity_only=True)  # `refusals` asks for the replay.
    try:
        if not (reasons := list(refusals(verified, freshness_days=freshness_days, now=time.time()))):
            if not (receipt := derived_file(bundle, RECEIPT)).exists():
                operator = signing_identity()
                write_output(
                    receipt, encode_record(sign(draft_receipt(verified, operator.agent_id), operator))
                )
            badge = Badge(check_receipt(receipt, verified), freshness_days)
    except CheckFailed as problem:
        reasons = [f"Not verified: {problem}"]
    if reasons:
        if as_json:
            print_json({"ok": False, "problems": reasons})
        else:
            say("\n".join([*reasons, "NO BADGE"]))
        sys.exit(1)
    write_output(path, badge.svg())
    if as_json:
        print_json({"ok": True, "sentence": badge.sentence, "expires_at": badge.expires_at, "badge": path})
    else:
        say(f"{badge.sentence}\nBadge: {path}")
