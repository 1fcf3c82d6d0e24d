"""Scenario files that Town writes, such as counterexamples, which must run and yet be safe to share.

One has `[redacted]` where a bundle would, and names under `secrets_from` the file that has the values.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from protocol.records import Json
from town.base.documents import Document
from town.base.text import REDACTED
from town.lab.layers.privacy import Redactor
from town.lab.recorder import MemorySink
from town.lab.scenario import Scenario, profile_of
from town.lab.world import World
from town.modes import read_profile

SOURCE_KEY = "secrets_from"


def redacted_parts(scenario: Scenario) -> Json:
    """The keys of a scenario that can hold a secret, without it."""
    privacy = Redactor(World(scenario, MemorySink(), guarded=False))
    privacy.configure(scenario.redact_fields)
    profile = profile_of(scenario, privacy.redact)
    return {key: profile[key] for key in ("description", "agents", "faults")}


def with_secrets(document: Document, referrers: Sequence[Path] = ()) -> Document:
    """Raises `InputError`."""
    if SOURCE_KEY not in document.value:
        return document
    path = (document.path.parent / document.convert(str, (SOURCE_KEY,))).resolve()
    if path in referrers or not path.is_file():
        fix = "Name the scenario that has the values which are redacted here."
        raise document.error((SOURCE_KEY,), f"the secrets cannot be read from {path}. {fix}")
    source = with_secrets(read_profile(path, "lab"), [*referrers, path]).convert(Scenario)
    own = replace(document, value={key: it for key, it in document.value.items() if key != SOURCE_KEY})
    configs = {entry.name: entry.config for entry in source.agents}
    for index, entry in enumerate(own.convert(Scenario).agents):
        own.value["agents"][index]["config"] = _restored(entry.config, configs.get(entry.name, {}))
    return own


def _restored(value: Any, original: Any) -> Any:
    if REDACTED not in str(value):
        return value
    if isinstance(value, dict) and isinstance(original, dict) and REDACTED not in str(list(value)):
        # A secret that the original leaves out had its default, and gets it again.
        kept = {key: item for key, item in value.items() if key in original or REDACTED not in str(item)}
        return {key: _restored(item, original.get(key)) for key, item in kept.items()}
    return original
