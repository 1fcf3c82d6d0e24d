"""What a Surround run is asked to do: reading that from a file and the command line, and writing it back."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from protocol.records import Json
from town.agents.connectors import Connector, parse_connector
from town.base import yaml_values
from town.base.documents import Document, load_document
from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.programs import require_program
from town.base.redaction import PLACEHOLDER, Named, Redactor, is_secret
from town.base.shapes import ShapeError, fit, format_path
from town.base.text import REDACTED, nearest, unknown
from town.evidence.rerun import flags, rerun_config
from town.evidence.strictness import as_meant
from town.modes import read_profile
from town.surround.environment import PLACEHOLDERS, PLACES, inherited, secrets_around
from town.surround.faults import HANDSHAKES, MODEL, Fault
from town.surround.history import AGENT
from town.surround.profile import SurroundProfile, Turn, is_route
from town.surround.recording.library import Library, load_library
from town.surround.recording.tape import Tape

T = TypeVar("T", bound=msgspec.Struct)

_VARIABLE = re.compile(r"[^=\x00]+")


@dataclass(frozen=True)
class Plan:
    profile: SurroundProfile = field(repr=False)
    file: Path | None
    """None if the command line gave everything."""
    command: Connector
    directory: Path
    timeout_s: float | None = None
    openapi: Json | None = field(default=None, repr=False)
    library: Library | None = field(default=None, repr=False)
    """The profile's recording."""
    tape: Tape | None = field(default=None, repr=False)
    """Only for `town record`: the agent then has its real keys and services."""
    inherited: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that the agent gets from the user."""
    secrets: Sequence[Named] = field(default=(), repr=False)

    @property
    def argv(self) -> list[str]:
        words = self.command.argv
        return [str(self.directory / words[0]), *words[1:]] if words and "/" in words[0] else words

    @property
    def tells_requests_apart(self) -> bool:
        """Whether each request holds its own nonce."""
        first = self.profile.conversation[0]
        parts = [
            first.request,
            first.call,
            *((self.command.target, self.profile.env) if first.call == "command" else ()),
        ]
        return re.search(r"\$\{?nonce\b", msgspec.json.encode(parts).decode()) is not None

    def redactor(self) -> Redactor:
        return Redactor(self.secrets, public=[turn.request for turn in self.profile.conversation])

    def with_faults(self, faults: Iterable[Fault | Mapping[str, object]]) -> Plan:
        """The same plan with these faults in place of its own. Raises `InputError`."""
        try:
            fitted = fit(msgspec.to_builtins(list(faults)), list[Fault])
        except ShapeError as error:
            raise InputError(f"a fault does not fit {self.profile.name}: {error}") from None
        return replace(self, profile=msgspec.structs.replace(self.profile, faults=fitted))

    def as_yaml(self, folder: Path) -> bytes:
        """This plan's profile, for `folder`. It holds no secret, and no command from `--agent`."""
        whole = {"kind": "surround", "format": 1} | msgspec.json.decode(msgspec.json.encode(self.profile))
        home = self.file.absolute().parent if self.file else self.directory
        if self.profile.command:
            whole["directory"] = os.path.relpath((home / self.profile.directory).resolve(), folder.resolve())
        for key in whole.keys() & {"openapi", "recording"}:
            whole[key] = os.path.relpath((home / whole[key]).resolve(), folder.resolve())
        for name, value in whole.get("env", {}).items():
            if is_secret(name, str(value)) and not str(value).startswith("$"):
                whole["env"][name] = f"${name}" if name.isupper() else PLACEHOLDER
        return yaml_values.dump(self.redactor()(whole)).replace(REDACTED, PLACEHOLDER).encode()

    def rerun(self) -> Json:
        """The run's `rerun_command`. A command from `--agent` may hold secrets, so it must be given again."""
        if self.file is None:
            return rerun_config(
                ["run", "--", "COMMAND"], ["the agent's COMMAND, and the options for calling it"]
            )
        is_bundled = self.file in bundled("surround").values()
        words, inputs = ["run", self.file.stem if is_bundled else os.path.abspath(self.file)], []
        if self.command.target != self.profile.command:
            words += ["--agent", f"{AGENT}={self.command.public}"]
            inputs.append("the agent's COMMAND")
        return rerun_config(words + flags({"--timeout": self.timeout_s}), inputs)


def load_plan(
    target: str,
    agents: Mapping[str, str] = {},
    timeout_s: float | None = None,
    overrides: Mapping[str, Any] = {},
) -> Plan:
    """A bundled profile, a file, or nothing but `overrides`: keys of a profile. Raises `InputError`.

    `agents` is as `--agent` gives it.
    """
    file = locate(target, "Surround profile", bundled("surround")) if target else None
    document = read_profile(file, "surround") if file else None
    profile = _profile_of(document, dict(overrides))
    home = file.absolute().parent if file else Path.cwd()
    command, directory = Connector("cmd", profile.command), home / profile.directory
    for name, text in agents.items():
        command, directory = parse_connector(text), Path.cwd()
        if name.lower() != AGENT or command.kind != "cmd":
            raise InputError(f"Town starts a surrounded agent itself. Write --agent {AGENT}=cmd:COMMAND.")
    if not command.target.strip():
        raise InputError(f'{target} does not say how to start the agent. Add --agent {AGENT}=cmd:"COMMAND".')
    if not directory.is_dir():
        raise _error(document, ("directory",), "there is no such folder.")
    name = profile.name or (file.stem if file else _name_of(command.argv, directory))
    openapi = load_document(home / profile.openapi).value if profile.openapi else None
    plan = Plan(msgspec.structs.replace(profile, name=name), file, command, directory, timeout_s, openapi)
    require_program(plan.argv)
    library = load_library(home / profile.recording) if profile.recording else None
    secrets = secrets_around(profile, command.argv, directory)
    return replace(plan, inherited=inherited(profile, directory), secrets=secrets, library=library)


def _name_of(argv: list[str], directory: Path) -> str:
    """That of the script that the command runs, or else of its folder."""
    scripts = (Path(word).stem for word in argv[1:] if os.path.isfile(directory / word))
    return next(scripts, directory.resolve().name or AGENT)


def _merged(stated: Json, overrides: Json) -> Json:
    """Variables, observers and headers are added to those stated. Any other key replaces its own."""
    merged = stated | overrides
    for key in overrides.keys() & {"env", "observe"}:
        if isinstance(stated.get(key), dict):
            merged[key] = stated[key] | overrides[key]
    if isinstance(given := overrides.get("call"), dict) and given.keys() == {"headers"}:
        if not isinstance(call := stated.get("call"), dict):
            raise InputError("--header: say where that goes, with --post PATH.")
        own = call["headers"] if isinstance(call.get("headers"), dict) else {}
        kept = {name: it for name, it in own.items() if name.lower() not in map(str.lower, given["headers"])}
        merged["call"] = call | {"headers": kept | given["headers"]}
    return merged


def _profile_of(document: Document | None, overrides: Json) -> SurroundProfile:
    merged = _merged(document.value if document else {"call": "command"}, overrides)
    if "command" in overrides and document:
        merged["directory"] = os.getcwd()
    try:
        profile = fit(merged, SurroundProfile)
    except ShapeError as error:
        raise _error(
            None if error.path[:1] and error.path[0] in overrides else document, error.path, str(error)
        ) from None
    for name, value in profile.env.items():
        if not _VARIABLE.fullmatch(name) or "\x00" in str(value):
            raise _error(document, ("env", name), "an environment cannot hold this. Remove any = or NUL.")
        for word in ("".join(names) for names in PLACEHOLDERS.findall(str(value))):
            if word not in PLACES:
                raise _error(document, ("env", name), unknown("placeholder", word, PLACES))
    for name, command in profile.agents.items():
        if not shlex.split(command):
            raise _error(document, ("agents", name), "give the command that starts it.")
    places = [*profile.tools, MODEL, *HANDSHAKES]
    for index, fault in enumerate(profile.faults):
        # Tools that nobody declared have names too, so only a near miss is a mistake.
        if (
            fault.at
            and fault.at not in places
            and not is_route(fault.at)
            and nearest(fault.at, places, cutoff=0.8)
        ):
            raise _error(document, ("faults", index, "at"), unknown("place", fault.at, places))
    return _as_meant(profile, document) if document else profile


def _as_meant(profile: SurroundProfile, document: Document) -> SurroundProfile:
    """An expectation that anything meets is refused."""

    def strict(owner: T, key: str, *at: str | int) -> T:
        expectation = getattr(owner, key)
        meant = expectation and as_meant(expectation, document, (*at, key))
        return msgspec.structs.replace(owner, **{key: meant})

    turns = [
        msgspec.to_builtins(strict(fit(turn, Turn), "expect", "turns", index))
        if isinstance(turn, dict)
        else turn
        for index, turn in enumerate(profile.turns)
    ]
    tools = {name: strict(tool, "expect", "tools", name) for name, tool in profile.tools.items()}
    return msgspec.structs.replace(
        strict(strict(profile, "expect"), "admits_failure"), tools=tools, turns=turns
    )


def _error(document: Document | None, at: tuple[str | int, ...], problem: str) -> InputError:
    return (
        document.error(at, problem)
        if document
        else InputError(f"{format_path(at) or 'the options'}: {problem}")
    )
