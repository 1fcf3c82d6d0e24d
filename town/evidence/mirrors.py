"""Copying a bundle to a mirror, where its fingerprint is its address, and bringing it back."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from town.base.errors import CheckFailed, InputError, UserFacingError
from town.base.files import write_atomically
from town.base.text import excerpt
from town.evidence import bundle as files
from town.evidence.bundle import BadRecord
from town.evidence.receipts import check_receipt
from town.evidence.report import render_markdown
from town.evidence.staging import Staging, moved_into_place
from town.evidence.verify import Verification, verify

_SIGNED = (files.ATTESTATION, files.RECEIPT)
_COPIED = (*files.RECORDS, *_SIGNED, files.MANIFEST)
_LEFT_BEHIND = (files.REPORT, files.VIEWER, files.BADGE, files.STATE)
# What file browsers and archivers drop into any folder.
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory", re.IGNORECASE)


@dataclass(frozen=True)
class Copy:
    path: Path
    verified: Verification
    is_new: bool = True
    passed_over: tuple[str, ...] = ()
    """Why each earlier mirror was of no use."""


def mirror(source: Path, mirror_folder: Path, *, integrity_only: bool = False) -> Copy:
    """Raises `CheckFailed` or `InputError`. A sound copy already there gains any signed file it lacks."""
    if mirror_folder.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{mirror_folder}: a mirror cannot lie inside the bundle. Choose another folder.")
    verified = _check(source, integrity_only)
    fingerprint = verified.require().manifest.bundle_fingerprint
    destination = mirror_folder / _address(fingerprint)
    if not files.is_present(destination):
        return Copy(destination, _copy(source, destination, verified))
    try:
        _check(destination, integrity_only, fingerprint)
    except UserFacingError as problem:
        raise CheckFailed(f"{destination} is there already, and damaged. Move it away. {problem}") from None
    for name in _SIGNED:
        if (source / name).exists() and not (destination / name).exists():
            write_atomically(destination / name, (source / name).read_bytes())
    return Copy(destination, _check(destination, integrity_only, fingerprint), is_new=False)


def recover(
    typed_fingerprint: str,
    mirrors: Iterable[Path],
    out: Path,
    *,
    signer: str | None = None,
    integrity_only: bool = False,
) -> Copy:
    """Restore the first sound copy under `out`. Raises `CheckFailed` or `InputError`."""
    address = _address(typed_fingerprint)
    fingerprint, passed_over = f"sha256:{address}", []
    for folder in mirrors:
        if not (source := folder / address).is_dir():
            passed_over.append(f"{folder}: {'has no copy' if folder.is_dir() else 'is not a folder'}.")
            continue
        try:
            verified = _check(source, integrity_only, fingerprint, signer)
        except (UserFacingError, OSError) as problem:
            passed_over.append(f"{folder}: {problem}")
            continue
        destination = out / verified.require().run.run_id
        return Copy(destination, _copy(source, destination, verified), passed_over=tuple(passed_over))
    raise CheckFailed("\n".join([f"no mirror has a sound copy of {fingerprint}.", *passed_over]))


def _address(fingerprint: str) -> str:
    address = fingerprint.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", address):
        raise InputError(f"{excerpt(fingerprint)} is not a fingerprint. Give sha256: and 64 hex digits.")
    return address


def _check(
    folder: Path, integrity_only: bool, fingerprint: str | None = None, signer: str | None = None
) -> Verification:
    verified = verify(folder, signer=signer, integrity_only=integrity_only)
    found = verified.require().manifest.bundle_fingerprint
    if fingerprint not in (None, found):
        raise CheckFailed(f"it holds another bundle, {found}.")
    for name in sorted(os.listdir(folder)):
        if name not in (*_COPIED, *_LEFT_BEHIND) and not _LITTER.fullmatch(name):
            raise BadRecord(name, "does not belong in a bundle. Keep attachments beside it.")
    if files.is_present(folder / files.RECEIPT):
        check_receipt(folder / files.RECEIPT, verified)
    return verified


def _copy(source: Path, destination: Path, original: Verification) -> Verification:
    fingerprint = original.require().manifest.bundle_fingerprint
    with moved_into_place(_staging_for(destination), destination) as staging:
        for name in _COPIED:
            if files.is_present(source / name):
                files.require_regular(source / name)
                with (source / name).open("rb") as file, (staging / name).open("xb") as copy:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
        # The source may have changed since it was checked, so the copy is what counts.
        verified = _check(staging, not original.replayed, fingerprint)
        write_atomically(staging / files.REPORT, render_markdown(verified.require()).encode())
    return verified


def _staging_for(destination: Path) -> Staging:
    if files.is_present(destination):
        raise CheckFailed(
            f"{destination} exists, and Town overwrites nothing. Move it, or choose another --out."
        )
    try:
        return Staging(destination.parent)
    except OSError as error:
        raise InputError(f"{destination.parent}: cannot be written to: {error.strerror}.") from None
