"""Writing files so that a crash leaves the old content or the new, never half."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    with _staged(path, data, 0o666) as staged:
        staged.replace(path)


def create_secret(path: Path, data: bytes) -> bytes:
    """Write an owner-only file unless it exists, and return what the file holds. Racers agree."""
    if not path.exists():
        with _staged(path, data, 0o600) as staged, suppress(FileExistsError):
            os.link(staged, path)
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
    staged = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)
