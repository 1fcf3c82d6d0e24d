"""Choosing and fetching a pull request's files, within bounds. Each one left out gets a reason."""

import base64
import unicodedata
from collections.abc import Callable
from pathlib import PurePosixPath

from town.catalog.protocols.github import ChangedFile, GitHub, Unavailable

FILES_MAX = 50
FILE_BYTES_MAX = 200_000

_PATH_BYTES_MAX = 512
_NAME_BYTES_MAX = 255


class _Skip(Exception):
    pass


async def download(
    github: GitHub, changed: list[ChangedFile], commit: str, tell: Callable[[str], None]
) -> tuple[dict[str, bytes], list[tuple[str, str]]]:
    """The text files by path, and each other path with the reason that it was skipped."""
    kept: dict[str, bytes] = {}
    skipped: list[tuple[str, str]] = []
    fetched = 0
    for file in changed:
        try:
            if file.status == "removed":
                raise _Skip("deleted")
            if fetched == FILES_MAX:
                raise _Skip(f"past the limit of {FILES_MAX} files")
            _vet(file.filename, kept)
            fetched += 1
            tell(f"Reading file {fetched} of at most {min(len(changed), FILES_MAX)}")
            kept[file.filename] = await _text(github, file.filename, commit)
        except _Skip as reason:
            skipped.append((file.filename, str(reason)))
    return kept, skipped


def _vet(path: str, kept: dict[str, bytes]) -> None:
    parts = path.split("/")
    if (
        any(part.lower() in ("", ".", "..", ".git") or len(part.encode()) > _NAME_BYTES_MAX for part in parts)
        or len(path.encode()) > _PATH_BYTES_MAX
        or "\\" in path
        or not path.isprintable()
    ):
        raise _Skip("unsafe name")
    folded = _folded(path)
    if any(folded.is_relative_to(other) or other.is_relative_to(folded) for other in map(_folded, kept)):
        raise _Skip("its name collides with another file's")


def _folded(path: str) -> PurePosixPath:
    """The path as macOS compares it, so that a snapshot is the same on every system."""
    return PurePosixPath(unicodedata.normalize("NFC", path).casefold())


async def _text(github: GitHub, path: str, commit: str) -> bytes:
    try:
        found = await github.content(path, commit)
    except Unavailable as error:
        raise _Skip(f"unreadable: {error.seen}") from None
    # GitHub answers for a symbolic link with the file that it points to.
    if found.type != "file" or found.path not in (None, path):
        raise _Skip("a link or a submodule")
    if found.size > FILE_BYTES_MAX:
        raise _Skip(f"{found.size:,} bytes, over the limit of {FILE_BYTES_MAX:,}")
    try:
        data = base64.b64decode(found.content or "") if found.encoding == "base64" else None
    except ValueError:
        data = None
    if data is None or len(data) != found.size:
        raise _Skip("unreadable: content that does not match its declared size")
    if b"\0" in data or data.decode(errors="ignore").encode() != data:
        raise _Skip("not UTF-8 text")
    return data
