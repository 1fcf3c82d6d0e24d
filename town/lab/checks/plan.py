"""What the checks know of a scenario: its profile, as the bundle holds it."""

from collections import defaultdict
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from protocol.records import Event, Json
from town.base.text import REDACTED

AGENTS_MAX = 1_000_000
NAME_CHARACTERS_MAX = 200


class NeedsRedacted(Exception):
    """A check tried to use a value that the scenario withholds."""


class _Withheld:
    """Stands for a redacted value, so that no check can pass or fail by comparing one."""

    def _refuse(self, *_: object) -> NoReturn:
        raise NeedsRedacted

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _refuse
    __iter__ = __len__ = __contains__ = __getitem__ = __format__ = __str__ = get = _refuse


WITHHELD = _Withheld()


def _refuse_to_spell(value: object) -> NoReturn:
    raise NeedsRedacted if value is WITHHELD else TypeError(f"a {type(value).__name__} is not JSON")


canonical = msgspec.json.Encoder(order="sorted", enc_hook=_refuse_to_spell).encode
"""Equal values give equal bytes. Raises `NeedsRedacted`."""


def withhold(value: Any) -> Any:
    """A copy in which each redacted value raises `NeedsRedacted` when it is used."""
    if isinstance(value, dict):
        return WITHHELD if any(REDACTED in key for key in value) else withhold_values(value)
    if isinstance(value, list):
        return [withhold(item) for item in value]
    return WITHHELD if isinstance(value, str) and REDACTED in value else value


def withhold_values(mapping: Json) -> Json:
    return {key: withhold(item) for key, item in mapping.items()}


def veiled(event: Event) -> Event:
    return replace(event, subject=withhold(event.subject), detail=withhold_values(event.detail))


def names_of(name: str, count: int | None) -> list[str]:
    """The agents that one entry of a scenario stands for."""
    return [name] if count is None else [f"{name}-{number}" for number in range(1, count + 1)]


class Plan:
    def __init__(self, profile: Json) -> None:
        if sum(max(entry.get("count") or 1, 1) for entry in profile["agents"]) > AGENTS_MAX:
            raise ValueError(f"the profile has more than {AGENTS_MAX:,} agents")
        if any(len(str(entry["name"])) > NAME_CHARACTERS_MAX for entry in profile["agents"]):
            raise ValueError(f"the profile has a name of more than {NAME_CHARACTERS_MAX} characters")
        self.profile = profile
        self.faults: list[Json] = profile["faults"]
        self.configs: dict[str, Json] = {}
        self.roles: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        """For each role, its agents and their configs."""
        liars = {fault["agent"] for fault in self.faults if fault["action"] == "byzantine"}
        self.liars = set(liars)
        for entry in profile["agents"]:
            config = (
                withhold_values(entry.get("config", {}))
                if profile["redact_fields"]
                else entry.get("config", {})
            )
            agents = dict.fromkeys(names_of(entry["name"], entry.get("count")), config)
            self.configs |= agents
            self.roles[entry.get("judged_as") or entry["role"]] |= agents
            if entry["name"] in liars:
                self.liars.update(agents)

    def honest(self, role: str) -> list[str]:
        """The agents of a role that no fault makes lie. Progress is owed by them and to them alone."""
        return [name for name in self.roles[role] if name not in self.liars]

    def setting(self, name: str, key: str, default: Any) -> Any:
        """A config value that a check can do without, if it is missing or redacted."""
        value = self.configs.get(name, {}).get(key, WITHHELD)
        return default if value is WITHHELD else value
