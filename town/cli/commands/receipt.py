from pathlib import Path

import click

from town.base.errors import InputError
from town.base.files import write_output
from town.cli.evidence_options import derived_file, signing_identity
from town.cli.options import Section, bundle_argument, json_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("receipt", epilog="Example: town receipt runs/run-1a2b3c4d5e6f --release v1.4.2")
@bundle_argument
@click.option("--identity", metavar="NAME", default="operator", show_default=True, help="Who signs.")
@click.option("--release", metavar="LABEL", help="Name the version of the agent that was tested.")
@click.option("--limitation", "limitations", metavar="TEXT", multiple=True, help="Add a caveat. Repeatable.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="[default: receipt.json in the bundle]"
)
@json_option
def command(
    bundle: Path,
    identity: str,
    release: str | None,
    limitations: tuple[str, ...],
    out: Path | None,
    as_json: bool,
) -> None:
    """Sign a summary of a verified bundle, to share without it."""
    from town.evidence.bundle import RECEIPT, encode_record
    from town.evidence.receipts import check_receipt, describe, draft_receipt
    from town.evidence.signatures import sign
    from town.evidence.verify import verify

    observer = signing_identity(identity)
    verified = verify(bundle, integrity_only=True)  # `draft_receipt` says whose replay may be left out.
    receipt = draft_receipt(verified, observer.agent_id, release=release, limitations=limitations)
    path = derived_file(bundle, RECEIPT, out)
    if out is None and path.exists() and (earlier := check_receipt(path).observer) != observer.agent_id:
        raise InputError(f"{path} is the receipt of {earlier}. Write yours elsewhere, with --out.")
    write_output(path, encode_record(sign(receipt, observer)))
    if as_json:
        print_json({"file": path, "receipt": receipt})
    else:
        say("\n".join([*describe(receipt), f"Receipt: {path}"]))
