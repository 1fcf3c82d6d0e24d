"""What Town tells its hooks."""

from __future__ import annotations

import json
import os
from typing import Any

SETTINGS: dict[str, Any] = json.loads(os.environ.get("TOWN_SEAL", "{}"))
"""See `town.surround.seal.environment`. A warm start replaces its contents."""


def in_folder(name: str) -> str:
    """A file that this trial shares with Town."""
    return os.path.join(SETTINGS["folder"], name)
