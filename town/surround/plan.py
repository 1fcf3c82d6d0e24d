"""What a Surround run is asked to do: reading that from a file, and writing it back."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from protocol.records import Json
from town.agents.connectors import Connector, parse_connector
from town.base import yaml_values
from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.programs import require_program
from town.base.shapes import ShapeError, fit
from town.base.text import unknown
from town.evidence.rerun import flags, rerun_config
from town.modes import read_profile
from town.surround.checks.v1.profile import Fault, SurroundProfile

AGENT = "agent"

_PLACES = ("mcp", "http", "model", "port", "state")
_PLACEHOLDER = re.compile(r"\$(?:([a-z]+)\b|\{([a-z]+)\})")
_VARIABLE = re.compile(r"[^=\x00]+")


@dataclass(frozen=True)
class Plan:
    profile: SurroundProfile = field(repr=False)
    file: Path
    command: Connector
    directory: Path
    timeout_s: float | None = None

    @property
    def argv(self) -> list[str]:
        words = self.command.argv
        return [str(self.directory / words[0]), *words[1:]] if words and "/" in words[0] else words

    def uses(self, place: str) -> bool:
        texts = (self.command.target, *map(str, self.profile.env.values()))
        return any(place in names for text in texts for names in _PLACEHOLDER.findall(text))

    def with_faults(self, faults: Iterable[Fault | Mapping[str, object]]) -> Plan:
        """The same plan with these faults in place of its own. Raises `InputError`."""
        try:
            changed = msgspec.to_builtins(self.profile) | {"faults": msgspec.to_builtins(list(faults))}
            return replace(self, profile=fit(changed, SurroundProfile))
        except ShapeError as error:
            raise InputError(f"a fault does not fit {self.file}: {error}") from None

    def as_yaml(self, folder: Path) -> bytes:
        """This plan's profile, for `folder`. A command from `--agent` may hold secrets, and is left out."""
        directory = (self.file.absolute().parent / self.profile.directory).resolve()
        whole = msgspec.to_builtins(self.profile)
        whole["directory"] = os.path.relpath(directory, folder.resolve()) if self.profile.command else ""
        said = {key: value for key, value in whole.items() if value not in (None, "", [], {})}
        return yaml_values.dump(said).encode()

    def rerun(self) -> Json:
        """The run's `rerun_command`. A command may hold secrets, so it must be given again."""
        is_bundled = self.file in bundled("surround").values()
        words = ["run", self.file.stem if is_bundled else self.file.name]
        inputs = [] if is_bundled else [self.file.name]
        if self.command.target != self.profile.command:
            words += ["--agent", f"{AGENT}={self.command.public}"]
            inputs.append("the agent's COMMAND")
        return rerun_config(words + flags({"--timeout": self.timeout_s}), inputs)


def load_plan(target: str, agents: Mapping[str, str] = {}, timeout_s: float | None = None) -> Plan:
    """A bundled profile or a file. `agents` is as `--agent` gives it. Raises `InputError`."""
    file = locate(target, "Surround profile", bundled("surround"))
    document = read_profile(file, "surround")
    profile = document.convert(SurroundProfile)
    profile = msgspec.structs.replace(profile, name=profile.name or file.stem)
    for name, value in profile.env.items():
        if not _VARIABLE.fullmatch(name) or "\x00" in str(value):
            raise document.error(("env", name), "an environment cannot hold this. Remove any = or NUL.")
        for word in ("".join(names) for names in _PLACEHOLDER.findall(str(value))):
            if word not in _PLACES:
                raise document.error(("env", name), unknown("placeholder", word, _PLACES))
    command, directory = Connector("cmd", profile.command), file.absolute().parent / profile.directory
    for name, text in agents.items():
        command, directory = parse_connector(text), Path.cwd()
        if name.lower() != AGENT or command.kind != "cmd":
            raise InputError(f"Town starts a surrounded agent itself. Write --agent {AGENT}=cmd:COMMAND.")
    if not command.target.strip():
        raise InputError(f'{target} does not say how to start the agent. Add --agent {AGENT}=cmd:"COMMAND".')
    if not directory.is_dir():
        raise document.error(("directory",), "there is no such folder.")
    plan = Plan(profile, file, command, directory, timeout_s)
    if profile.model and not plan.uses("model"):
        raise document.error(
            ("model",), "the agent is not told where it is. Add OPENAI_BASE_URL: $model to env."
        )
    if profile.tools and not (plan.uses("mcp") or plan.uses("http")):
        raise document.error(("tools",), "the agent is not told where they are. Add $mcp or $http to env.")
    require_program(plan.argv)
    return plan


def fill(text: str, places: Mapping[str, str]) -> str:
    """Any other `$word` is left, since a command may hand it to a shell."""
    return _PLACEHOLDER.sub(lambda found: places.get(found[1] or found[2], found[0]), text)
