"""Settings that a scenario gives and nothing reads, so that what they ask for was never tested."""

import os
import re
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from inspect import ismodule
from pathlib import Path

from town.base.text import excerpt
from town.lab.loading import Setup
from town.lab.roles.base import Settings


def unread_settings(setup: Setup, outsiders: Container[str]) -> Iterator[str]:
    """A note for each. A key counts as read if a `Config` declares it, or a plugin's source names it."""
    scenario, words = setup.scenario, _words_of_plugins(setup)
    for entry in scenario.agents:
        roles = (setup.roles[entry.role], setup.catalog.places["role"].get(entry.judged_as or ""), None)
        declared = {
            key for role in roles for key in getattr(role, "Config", Settings).__struct_encode_fields__
        }
        # A redacted field may be there only to see that it stays hidden.
        unread = entry.config.keys() - declared - words - {*scenario.redact_fields}
        if unread and not any(name in outsiders for name in entry.names):
            keys = ", ".join(map(excerpt, sorted(unread)))
            yield f"Not tested: the role {entry.role} does not read {keys}, which {entry.name} is given."


def _words_of_plugins(setup: Setup) -> set[str]:
    """With those of the modules that they import from their own folders."""
    folders = {os.path.dirname(file) for file in setup.catalog.code_files if file}
    loaded = {vars(module).get("__file__") or "" for module in list(sys.modules.values()) if ismodule(module)}
    texts = []
    for file in loaded if folders else ():
        with suppress(OSError):
            texts += [Path(file).read_text(errors="replace")] if os.path.dirname(file) in folders else []
    return set(re.findall(r"[\w-]+", " ".join(texts)))
