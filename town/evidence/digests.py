"""Whether a bundle's records are the bytes that its manifest lists, and if not, what became of them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from protocol.canonical import fingerprint
from town.base.errors import CheckFailed
from town.base.text import excerpt
from town.evidence import bundle as files
from town.evidence.bundle import BadRecord, Bundle

LINE_ENDS_CONVERTED = (
    "its line ends were converted to CRLF. Copy the bundle again in binary mode; "
    "in Git, mark it `-text` in .gitattributes."
)


def open_unchanged(path: Path) -> Bundle:
    """Open a bundle to read it. Raises `CheckFailed` if a record has changed. Nothing is replayed."""
    if problems := list(digest_problems(path)):
        raise CheckFailed("\n".join(problems))
    return files.open_bundle(path)


def digest_problems(path: Path) -> Iterator[str]:
    """Raises `BadRecord` for an unusable manifest. No name in a manifest is ever opened."""
    manifest = files.read_manifest(path)
    if strangers := [name for name in manifest.files if name not in files.RECORDS]:
        raise BadRecord(
            files.MANIFEST, f"lists {excerpt(strangers[0])}, which is not one of the five records."
        )
    if missing := [name for name in files.RECORDS if name not in manifest.files]:
        raise BadRecord(files.MANIFEST, f"does not list {missing[0]}.")
    if fingerprint(manifest.files) != manifest.bundle_fingerprint:
        raise BadRecord(files.MANIFEST, "its fingerprint is not that of the digests it lists.")
    for name in files.RECORDS:
        files.require_regular(path / name)
        with (path / name).open("rb") as file:
            if f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}" != manifest.files[name]:
                yield f"{name}: {_what_changed(path / name, manifest.files[name])}"


def _what_changed(path: Path, listed: str) -> str:
    restored = hashlib.sha256()
    with path.open("rb") as file:
        while line := file.readline(files.LINE_BYTES_MAX):
            restored.update(line.replace(b"\r\n", b"\n"))
        file.seek(max(file.tell() - 1, 0), os.SEEK_SET)
        ends_whole = file.read(1) in (b"\n", b"}")
    if f"sha256:{restored.hexdigest()}" == listed:
        return LINE_ENDS_CONVERTED
    change = "has changed" if ends_whole else "was cut short or changed"
    return f"{change} since the run; its digest is not the one in the manifest."
