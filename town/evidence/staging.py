"""Folders that appear under their name whole, or not at all.

Each is filled under a hidden name, which readers pass over, and is locked meanwhile. The lock dies with its
process, so a hidden folder that can be locked was left by a crash.
"""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from town.base.files import sync_folder

_HIDDEN = re.compile(r"\.([a-z]+-)?[0-9a-f]{12,16}\.partial")
_SERIES = re.compile("(explore|campaign)-[0-9a-f]{12}")


class Staging:
    """As a context, it removes whatever has not been moved by the end. Raises `OSError`."""

    def __init__(self, parent: Path, name: str = "") -> None:
        self.path = parent / f".{name or secrets.token_hex(8)}.partial"
        self._held = ExitStack()
        parent.mkdir(parents=True, exist_ok=True)
        _clear_once(parent)
        with _locked(parent, fcntl.LOCK_SH):  # Or a new folder could be cleared before it is locked.
            self.path.mkdir()
            self._held.enter_context(_locked(self.path, fcntl.LOCK_SH))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        with self._held:
            shutil.rmtree(self.path, ignore_errors=True)


@contextmanager
def moved_into_place(staging: Staging, destination: Path) -> Iterator[Path]:
    """If the block ends well, `staging` takes the name `destination`. Otherwise nothing of it is left."""
    with staging as path:
        yield path
        for folder, _, _ in os.walk(path):
            sync_folder(Path(folder))
        path.rename(destination)  # The system refuses if another copy got there first.
        sync_folder(destination.parent)


def clear_abandoned(parent: Path) -> None:
    """Remove the hidden folders that no living process is filling, also within searches and campaigns."""
    with suppress(OSError):
        names = os.listdir(parent)
        for name in filter(_SERIES.fullmatch, names):
            clear_abandoned(parent / name)
        for name in filter(_HIDDEN.fullmatch, names):
            with (
                suppress(OSError),
                _locked(parent, fcntl.LOCK_EX),
                _locked(parent / name, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_abandoned,
            ):
                if is_abandoned:
                    shutil.rmtree(parent / name)


# A campaign stages thousands of bundles in one folder, and listing it for each would take quadratic time.
_clear_once = cache(clear_abandoned)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[bool]:
    """Gives False if another process has the lock, or the file system has no locks."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, how)
            is_locked = True
        except OSError:
            is_locked = False
        yield is_locked
    finally:
        os.close(descriptor)
