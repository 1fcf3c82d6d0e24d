"""What a kiosk's visitors may do. Anything that is not named here is refused."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from town.agents.connectors import parse_connector
from town.base.errors import InputError
from town.base.places import bundled
from town.base.text import excerpt, unknown
from town.modes import RUNNABLE
from town.ui.actions import Action

Reach = tuple[str, str]
"""Something beyond Town's own files that an action would use: its kind, and its exact text."""

RULES_VARIABLE = "TOWN_UI_RULES"
ACTIONS_MAX = 200
ACTION_S = 120
PASTED_CHARACTERS_MAX = 200_000

_VERBS = {
    "command": "run the command",
    "file": "read the file",
    "layer": "load the plugin",
    "model": "use the model",
    "repo": "import from",
    "url": "call",
}
_OPTION_KINDS = {"cmd": "command", "plugin": "file", "repo": "repo", "url": "url"}
_PROFILE_FOLDERS = {"profile": "track", "path-profile": "path"}
_VARIABLES = {
    "model": ("TOWN_MODEL_URL", "TOWN_MODEL_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"),
    "repo": ("GITHUB_API_URL", "GITHUB_TOKEN", "GH_TOKEN"),
}
_OWN_BUNDLE = re.compile(r"runs/[a-z]+-[0-9a-f]+")


@dataclass(frozen=True)
class Kiosk:
    allowed: tuple[Reach, ...] = ()

    @classmethod
    def allowing(cls, texts: Iterable[str]) -> Kiosk:
        """Read each `KIND:VALUE` of `--allow`. Raises `InputError`."""
        allowed = []
        for text in texts:
            kind, _, value = (part.strip() for part in text.partition(":"))
            if (kind := kind.lower()) not in _VERBS:
                raise InputError(f"--allow: {unknown('kind', kind, _VERBS)}")
            if not value:
                raise InputError(f"--allow {kind} needs the exact value to allow, as in {kind}:VALUE.")
            if kind == "file" and not os.path.isfile(value := os.path.abspath(value)):
                raise InputError(f"--allow: there is no file {value}.")
            allowed.append((kind, value))
        return cls(tuple(allowed))

    def values(self, kind: str) -> list[str]:
        return [value for its_kind, value in self.allowed if its_kind == kind]

    def admit(self, action: Action, folder: Path) -> dict[str, str]:
        """The action's environment, which holds only the secrets that it needs. Raises `InputError`."""
        from town.base.programs import bare_environment

        # With a home of its own, a visitor's run is never signed with the operator's key.
        environment = bare_environment() | {"TOWN_HOME": str(folder / ".home")}
        for kind, value in _reaches(action):
            if (kind, value) not in self.allowed:
                raise InputError(f"this kiosk does not let visitors {_VERBS[kind]} {excerpt(value)}.")
            environment |= {name: os.environ[name] for name in _VARIABLES.get(kind, ()) if name in os.environ}
        return environment


def _reaches(action: Action) -> Iterator[Reach]:
    argument = action.argument
    if action.more or action.agent:
        raise InputError("this kiosk takes no further options.")
    match action.command:
        case "run":
            yield from _unless_bundled(argument, *(mode.folder for mode in RUNNABLE))
        case "onramp" if action.pasted is None:
            yield "file", argument
        case "onramp":
            if len(action.pasted or "") > PASTED_CHARACTERS_MAX:
                raise InputError(f"this kiosk takes documents of up to {PASTED_CHARACTERS_MAX:,} characters.")
        case "report" | "verify" | "visualize" if _OWN_BUNDLE.fullmatch(argument):
            pass
        # An address would name a repository of its own.
        case "import-pr" if argument.isdecimal() and "repo" in dict(action.options):
            pass
        case "import-pr":
            raise InputError("in this kiosk, give the pull request's number and an allowed repository.")
        case "test-agent" | "services" | "protocols":
            pass
        case _:
            raise InputError(f"this kiosk does not run {excerpt(str(action))}.")
    for name, value in action.options:
        yield from _option_reaches(name, value)


def _option_reaches(name: str, value: str) -> Iterator[Reach]:
    if name in _OPTION_KINDS:
        yield _OPTION_KINDS[name], value
    elif name in _PROFILE_FOLDERS:
        yield from _unless_bundled(value, _PROFILE_FOLDERS[name])
    elif name == "agent":
        yield from _connector_reaches(value.partition("=")[2])
    elif name == "layer":
        from town.lab.layers import STOCK_LAYERS

        layer, _, plugin = value.partition("=")
        if plugin not in STOCK_LAYERS.get(layer, ()):
            yield "layer", value
    elif name not in ("seed", "role", "name"):
        raise InputError(f"this kiosk does not take --{name}.")


def _connector_reaches(text: str) -> Iterator[Reach]:
    connector = parse_connector(text)
    if connector.kind == "external":
        raise InputError("this kiosk does not wait for outside agents.")
    if connector.kind == "llm" and connector.target not in ("", "mock:v1"):
        yield "model", connector.target
    elif connector.kind in ("cmd", "a2a"):
        yield ("command" if connector.kind == "cmd" else "url"), connector.target


def _unless_bundled(target: str, *folders: str) -> Iterator[Reach]:
    if not any(target in bundled(folder) for folder in folders):
        yield "file", target
