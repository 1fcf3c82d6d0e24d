"""Settings that a scenario gives and nothing reads, so that what they ask for was never tested."""

from collections.abc import Container, Iterator

from town.base.text import excerpt
from town.lab.loading import Setup
from town.lab.roles.base import Settings


def unread_settings(setup: Setup, outsiders: Container[str]) -> Iterator[str]:
    """A note for each. A key counts as read if a `Config` declares it, or a plugin's source names it."""
    scenario = setup.scenario
    for entry in scenario.agents:
        roles = (setup.roles[entry.role], setup.catalog.places["role"].get(entry.judged_as or ""), None)
        declared = {
            key for role in roles for key in getattr(role, "Config", Settings).__struct_encode_fields__
        }
        # A redacted field may be there only to see that it stays hidden.
        unread = setup.catalog.unnamed(entry.config.keys() - declared - {*scenario.redact_fields})
        if unread and not any(name in outsiders for name in entry.names):
            keys = ", ".join(map(excerpt, sorted(unread)))
            yield f"Not tested: the role {entry.role} does not read {keys}, which {entry.name} is given."
