"""The modes of testing. Nothing outside a mode's own folder knows it, except through this table.

Code is named as `module:attribute` and loaded on first use, so the table may be read from any layer.
"""

from __future__ import annotations

import pkgutil
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.text import unknown

if TYPE_CHECKING:
    from protocol.records import Event, Json, Kind, Stage
    from town.base.documents import Document

    Evaluator = Callable[[Json, Iterable[Event]], list[Stage]]
    """Pure. It reads the events once, in order, and raises `ValueError` for a profile it cannot read."""


@dataclass(frozen=True, kw_only=True)
class Mode:
    kind: Kind
    title: str
    noun: str = "profile"
    folder: str = ""
    """Where its bundled files are, under `profiles/`."""
    profile: str = ""
    run: str = ""
    """For `town run`: a function from a `Spec`, a seed, a folder and a `Watcher` to a `Finished`."""
    trials: str = ""
    """For searches and campaigns: a `Subject`."""
    options: tuple[str, ...] = ()
    """Those of `town run` that it has a use for, beside `--timeout`."""
    evaluators: dict[str, str] = field(default_factory=dict)
    """By version. One that a released bundle names never changes what it decides."""
    drawings: tuple[str, ...] = ()
    """The scripts, under `town/`, that tell the viewer how its events are drawn."""
    draws_intents: bool = False
    """For a mode whose events record a call only once it has been answered."""
    bookkeeping: tuple[str, ...] = ()
    """Kinds of event that are Town's own affair, and are left out when two runs are compared."""
    asks_with: str = ""
    """The kind of event by which Town makes a request. One that it spared a broken run is no difference."""
    run_id_prefix: str
    filed_under: Kind | None = None
    """The mode that its bundles named in 0.1.0."""
    foreign_evaluators: str = ""
    """A pattern for the versions of NANDA Town's evaluators."""

    @property
    def file_noun(self) -> str:
        return f"a {self.title} {self.noun}"

    def bundled(self) -> dict[str, Path]:
        return bundled(self.folder) if self.folder else {}


MODES: dict[str, Mode] = {
    mode.kind: mode
    for mode in (
        Mode(
            kind="track",
            title="Track",
            folder="track",
            profile="town.track.profile:TrackProfile",
            run="town.track.command:run",
            trials="town.track.trials:TrackSubject",
            options=("seed", "wire", "agent", "model", "identity"),
            drawings=("track/drawing.js",),
            evaluators={"town-track-1": "town.track.checks:evaluate"},
            run_id_prefix="run",
            foreign_evaluators=r"0\.[2-5]\.0",
        ),
        Mode(
            kind="lab",
            title="Lab",
            noun="scenario",
            folder="scenarios",
            profile="town.lab.scenario:Scenario",
            run="town.lab.command:run",
            trials="town.lab.trials:LabSubject",
            options=("seed", "wire", "agent", "layer", "plugin", "set"),
            drawings=("lab/drawing.js",),
            evaluators={"town-lab-1": "town.lab.checks:evaluate"},
            run_id_prefix="sim",
            foreign_evaluators=r"lab-0\.2\.[0-6]",
        ),
        Mode(
            kind="surround",
            title="Surround",
            folder="surround",
            profile="town.surround.profile:SurroundProfile",
            run="town.surround.command:run",
            trials="town.surround.trials:SurroundSubject",
            options=("agent",),
            drawings=("path/drawing.js", "surround/drawing.js"),
            bookkeeping=("agent_sealed", "clean_run_seen", "request_ended", "watch_began", "watch_ended"),
            asks_with="request_sent",
            draws_intents=True,
            evaluators={
                "town-surround-1": "town.surround.checks.v1:evaluate",
                "town-surround-2": "town.surround.checks:evaluate",
            },
            run_id_prefix="path",
            filed_under="path",
        ),
        Mode(
            kind="pool",
            title="pool",
            folder="pool",
            profile="town.pool.profile:PoolProfile",
            run="town.pool.command:run",
            drawings=("pool/drawing.js",),
            evaluators={
                "town-pool-1": "town.pool.checks:evaluate",
                "town-pool-2": "town.pool.policy_checks:evaluate",
            },
            run_id_prefix="run",
            filed_under="track",
        ),
        Mode(
            kind="path",
            title="Path",
            folder="path",
            profile="town.path.profile:PathProfile",
            trials="town.path.trials:PathSubject",
            drawings=("path/drawing.js",),
            draws_intents=True,
            evaluators={
                "town-path-1": "town.path.checks:evaluate_v1",
                "town-path-2": "town.path.checks:evaluate",
            },
            run_id_prefix="path",
            foreign_evaluators=r"path-0\.[1-3]|path-quote-intent-0\.[12]",
        ),
        Mode(
            kind="mcp",
            title="MCP",
            drawings=("path/drawing.js",),
            evaluators={
                "mcp-probe-0.1": "town.path.mcp.checks:evaluate_v1",
                "mcp-probe-0.2": "town.path.mcp.checks:evaluate",
            },
            run_id_prefix="path",
            filed_under="path",
        ),
    )
}
RUNNABLE = [mode for mode in MODES.values() if mode.run]
"""The modes whose files `town run` takes."""

# For a file that does not say its kind: the first row with one of its keys.
_TELLING_KEYS: list[tuple[Kind, set[str]]] = [
    ("lab", {"agents"}),
    ("track", {"roles"}),
    ("pool", {"workers", "tasks"}),
    ("surround", {"command", "env", "tools", "model", "call", "turns"}),
    ("track", {"task", "response"}),
    ("path", {"expect", "checks"}),
    ("track", {"request"}),
]


def load(name: str) -> Any:
    return pkgutil.resolve_name(name)


def mode_of_bundle(kind: Kind, version: str) -> Mode:
    """The mode of a bundle that names this kind and this evaluator."""
    refiled = (mode for mode in MODES.values() if mode.filed_under == kind and version in mode.evaluators)
    return next(refiled, MODES[kind])


def find_evaluator(kind: Kind, version: str) -> Evaluator | None:
    """The evaluator that a bundle of this mode names, if this Town has it."""
    name = mode_of_bundle(kind, version).evaluators.get(version)
    evaluator: Evaluator | None = load(name) if name else None
    return evaluator


def read_profile(path: Path, kind: Kind) -> Document:
    """A mode's file, without the `kind` that it may state. Raises `InputError`."""
    from town.base.documents import load_document

    document = load_document(path)
    if (stated := _stated_mode(document)) and stated.kind != kind:
        raise document.error(("kind",), f"this is {stated.file_noun}, and {MODES[kind].file_noun} is needed.")
    return replace(document, value={key: value for key, value in document.value.items() if key != "kind"})


def mode_to_run(target: str, options: Mapping[str, object]) -> Mode:
    """Raises `InputError` for an unknown target, or an option that its mode has no use for."""
    if not target and "command" not in options.get("overrides", {}):  # type: ignore[operator]
        raise InputError(
            "say what to test: a NAME, a FILE, or -- and then the command that starts your agent."
        )
    mode = _mode_of(target) if target else MODES["surround"]
    if options.get("overrides") and mode.kind != "surround":
        raise InputError(
            f"{target} is {mode.file_noun}, which takes no command after --, nor the options for one."
        )
    if not mode.run:
        command = shlex.join(["town", "test-agent", "--url", "URL", "--path-profile", target])
        raise InputError(
            f"{target} is {mode.file_noun}, for an agent that is already running. Use: {command}"
        )
    for name, value in options.items():
        users = [other for other in RUNNABLE if name in other.options]
        if users and mode not in users and value is not False and value not in (None, {}, ()):
            if len(users) == 1:
                raise InputError(f"--{name} is for {users[0].file_noun}, and {target} is {mode.file_noun}.")
            raise InputError(f"--{name} is not for {mode.file_noun}, which {target} is.")
    return mode


def mode_to_vary(target: str, options: Mapping[str, object]) -> Mode:
    """As `mode_to_run`, for a search or a campaign."""
    if not (mode := mode_to_run(target, options)).trials:
        raise InputError(f"{target} is {mode.file_noun}, which only town run takes.")
    return mode


def _mode_of(target: str) -> Mode:
    if target.partition("@")[0] in {name.partition("@")[0] for name in MODES["path"].bundled()}:
        return MODES["path"]
    owners = {path: mode for mode in RUNNABLE for path in mode.bundled().values()}
    path = locate(target, "profile or scenario", {path.stem: path for path in owners})
    if path in owners:
        return owners[path]
    from town.base.documents import load_document

    document = load_document(path)
    guesses = (kind for kind, keys in _TELLING_KEYS if keys & document.value.keys())
    return _stated_mode(document) or MODES[next(guesses, "lab")]


def _stated_mode(document: Document) -> Mode | None:
    if "kind" not in document.value:
        return None
    kinds = [mode.kind for mode in MODES.values() if mode.profile]
    if (kind := str(document.value["kind"]).strip().lower()) not in kinds:
        raise document.error(("kind",), unknown("kind", kind, kinds))
    return MODES[kind]
