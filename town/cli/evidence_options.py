"""What the commands that check and sign evidence have in common."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from protocol.signing import Signer
    from town.evidence.verify import Verification


def _identifier(_ctx: click.Context, _param: click.Parameter, typed: str | None) -> str | None:
    if typed is None:
        return None
    from town.evidence.identity import expected_signer

    return expected_signer(typed)


signer_option = click.option(
    "--signer",
    metavar="KEY",
    callback=_identifier,
    help="Demand this signer: a did:town identifier, a public key or a local identity's name.",
)


integrity_option = click.option(
    "--integrity-only",
    is_flag=True,
    help="Accept a verdict that cannot be replayed, such as NANDA Town's. It is shown as a claim.",
)


def signing_identity(name: str = "operator") -> Signer:
    from town.evidence.identity import OPERATOR, ensure_identity, load_identity

    return ensure_identity(name) if name == OPERATOR else load_identity(name)


def derived_file(bundle: Path, name: str, out: Path | None = None) -> Path:
    """Where a receipt, a badge or a page goes: to `out`, or else into the bundle under its usual name."""
    from town.evidence.bundle import is_present, require_regular

    if out is None:
        if is_present(bundle / name):
            require_regular(bundle / name)  # A bundle from elsewhere must not steer the write with a link.
        return bundle / name
    if out.resolve().parent == bundle.resolve() and out.name != name:
        raise click.BadParameter(f"inside the bundle, this file can only be {name}.", param_hint="--out")
    return out


def provenance(verified: Verification) -> list[str]:
    """Who vouches for a bundle that verified, and how far it was checked."""
    from town.evidence.verify import NOT_REPLAYED

    result = verified.require().result
    return [
        f"Signed by {verified.signer}." if verified.signer else "Unsigned: no key vouches for this run.",
        f"VERIFIED: {result.evaluator_version} gives the recorded verdict, {result.verdict}."
        if verified.replayed
        else f"INTACT: {NOT_REPLAYED}; this Town lacks evaluator {result.evaluator_version}.",
    ]


def provenance_json(verified: Verification) -> dict[str, object]:
    bundle = verified.bundle if verified.ok else None
    return {
        "replayed": verified.ok and verified.replayed,
        "signer": verified.signer,
        "fingerprint": bundle and bundle.manifest.bundle_fingerprint,
        "verdict": bundle.result.verdict if bundle and verified.replayed else None,
    }
