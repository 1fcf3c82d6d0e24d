"""Where Town keeps things."""

import os
from pathlib import Path

from town.base.errors import InputError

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
