"""Reading files up to a limit, and writing them so that a crash leaves the old content or the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from town.base.errors import InputError

GITIGNORE = ".gitignore"
IGNORE_ALL = b"# This folder may hold secrets.\n*\n"


def read_limited(path: Path, bytes_max: int) -> bytes:
    """Raises `InputError` for a file that is missing, unreadable or over the limit."""
    try:
        with path.open("rb") as file:
            return read_open_file(file, bytes_max)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def read_open_file(file: BinaryIO, bytes_max: int) -> bytes:
    """The rest of a file or pipe. Raises `InputError` if that is over the limit."""
    data = file.read(bytes_max + 1)
    if len(data) > bytes_max:
        raise InputError(f"{file.name}: the file is over the limit of {bytes_max / (1 << 20):g} MiB.")
    return data


def write_atomically(path: Path, data: bytes) -> None:
    """A file that exists keeps its permissions, and a link keeps pointing at it."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A pipe or a device, such as /dev/null, must not be replaced.
        return
    path = path.resolve()
    mode = path.stat().st_mode & 0o777 if path.exists() else None
    with _staged(path, data, 0o666 if mode is None else mode) as staged:
        if mode is not None:
            staged.chmod(mode)  # The umask may have narrowed it.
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


def write_output(path: Path, data: bytes) -> None:
    """Write a file that the user asked for by name."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
