"""Folders that appear under their name whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from town.base.files import sync_folder


def make_staging(parent: Path) -> Path:
    """A hidden folder, which readers of `parent` pass over. Raises `OSError`."""
    staging = parent / f".{secrets.token_hex(8)}.partial"
    staging.mkdir(parents=True)
    return staging


@contextmanager
def moved_into_place(staging: Path, destination: Path) -> Iterator[None]:
    """If the block ends well, `staging` takes the name `destination`. Otherwise nothing of it is left."""
    try:
        yield
        for folder, _, _ in os.walk(staging):
            sync_folder(Path(folder))
        staging.rename(destination)  # The system refuses if another copy got there first.
        sync_folder(destination.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
