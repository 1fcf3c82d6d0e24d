"""Writing files so that a crash leaves the old content or the new, never half."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

GITIGNORE = ".gitignore"
IGNORE_ALL = b"# This folder may hold secrets.\n*\n"


def write_atomically(path: Path, data: bytes) -> None:
    """A file that exists keeps its permissions, and a link keeps pointing at it."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A pipe or a device, such as /dev/null, must not be replaced.
        return
    path = path.resolve()
    with _staged(path, data, path.stat().st_mode & 0o777 if path.exists() else 0o666) as staged:
        staged.replace(path)


def create_secret(path: Path, data: bytes) -> bytes:
    """Write an owner-only file unless it exists, and return what the file holds. Racers agree."""
    if not path.exists():
        with _staged(path, data, 0o600) as staged, suppress(FileExistsError):
            os.link(staged, path)
        sync_folder(path.parent)
    return path.read_bytes()


def sync_folder(folder: Path) -> None:
    """Make new names in the folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _staged(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    staged = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)
