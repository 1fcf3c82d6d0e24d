"""Where Town keeps things."""

import os
from collections.abc import Mapping
from pathlib import Path

from town.base.errors import InputError
from town.base.text import unknown

# Found beside this package, not imported, so that a user's own `profiles/` cannot stand in for it.
BUNDLED = Path(__file__).parents[2] / "profiles"


def home() -> Path:
    """The folder for keys and local state, readable by its owner alone."""
    import platformdirs

    folder = Path(os.environ.get("TOWN_HOME") or platformdirs.user_data_dir("town")).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Set TOWN_HOME to a folder you can write to.") from None
    return folder.absolute()


def bundled(folder: str) -> dict[str, Path]:
    """The YAML files that ship in one folder of `profiles/`, by name."""
    return {path.stem: path for path in sorted((BUNDLED / folder).glob("*.yaml"))}


def locate(target: str, noun: str, by_name: Mapping[str, Path]) -> Path:
    """The bundled file that `target` names, or else the user's. Raises `InputError` for an unknown name."""
    if found := by_name.get(target.strip().lower()):
        return found
    path = Path(target)
    if not (os.path.exists(path) or path.suffix[1:].isalpha() or os.sep in target):
        raise InputError(unknown(noun, target, by_name))
    return path
