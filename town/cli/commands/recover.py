from pathlib import Path

import click

from town.cli.evidence_options import integrity_option, provenance, provenance_json, signer_option
from town.cli.options import Section, json_option, out_option
from town.cli.output import print_json, say

SECTION = Section.EVIDENCE


@click.command("recover", epilog="Example: town recover sha256:9f2c... --mirror /backup/a --mirror /backup/b")
@click.argument("fingerprint")
@click.option(
    "--mirror",
    "mirrors",
    type=click.Path(path_type=Path, readable=False),
    multiple=True,
    required=True,
    help="A folder to look in. Repeat it; they are tried in order.",
)
@out_option
@signer_option
@integrity_option
@json_option
def command(
    fingerprint: str,
    mirrors: tuple[Path, ...],
    out: Path,
    signer: str | None,
    integrity_only: bool,
    as_json: bool,
) -> None:
    """Restore a bundle from the first mirror that has a sound copy."""
    from town.evidence.mirrors import recover

    copy = recover(fingerprint, mirrors, out, signer=signer, integrity_only=integrity_only)
    if as_json:
        print_json({"bundle": copy.path, "passed_over": copy.passed_over, **provenance_json(copy.verified)})
    else:
        passed_over = [f"Passed over {reason}" for reason in copy.passed_over]
        say("\n".join([*passed_over, *provenance(copy.verified), f"Recovered to {copy.path}"]))
