"""A Dask worker's share of a search. It is played in a process of its own, in the search's folder."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from town.base.errors import InputError, UserFacingError
from town.explore.runner import Take, run_trials
from town.trials import Spec, Subject, Trial, TrialResult, build_subject
from town.version import __version__

_SOURCE = (".py", ".js", ".mjs", ".cjs", ".ts")
_COMPARED = {"town": "Town's version", "profile": "the profile", "source": "the agent's code"}

_Played = list[tuple[Trial, TrialResult]]


class Origin(Struct, frozen=True):
    """Where a search began. A worker that differs could pass an agent that is broken there."""

    folder: str
    town: str
    profile: str
    source: str

    @classmethod
    def here(cls, subject: Subject) -> "Origin":
        return cls(os.getcwd(), __version__, subject.fingerprint, _source_digest())


def play_share(origin: Origin, trials: list[Trial], out: Path, take: Take) -> None:
    """Raises `InputError`."""
    if not os.path.isdir(origin.folder):
        raise InputError(f"there is no folder {origin.folder}. Put the agent at the same path there.")
    printed = subprocess.run(
        [sys.executable, "-P", "-m", __name__, out],
        input=msgspec.json.encode([origin, trials]),
        stdout=subprocess.PIPE,
        cwd=origin.folder,
        check=True,
    ).stdout
    played = msgspec.json.decode(printed, type=_Played | str)
    if isinstance(played, str):
        raise InputError(played)
    for trial, result in played:
        take(trial, result)


def _source_digest() -> str:
    """Of the Python and JavaScript in the current folder, without installed packages."""
    digest = hashlib.sha256()
    for folder, folders, files in os.walk("."):
        is_own = "pyvenv.cfg" not in files
        folders[:] = sorted(it for it in folders if is_own and it[0] != "." and it != "node_modules")
        for path in sorted(Path(folder, name) for name in files if name.endswith(_SOURCE)):
            if path.is_file():
                digest.update(bytes(path) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _require_same(origin: Origin, spec: Spec) -> None:
    here = Origin.here(build_subject(spec))
    for name, what in _COMPARED.items():
        if getattr(here, name) != getattr(origin, name):
            raise InputError(f"{what} differs from that of this machine. Give the workers the same.")


def _play(origin: Origin, trials: list[Trial], out: Path) -> _Played:
    _require_same(origin, trials[0].spec)
    played: _Played = []

    def take(trial: Trial, result: TrialResult) -> None:
        if not played and result.verdict != "passed":
            raise InputError(f"the agent does not pass with no faults. {result.note}")
        played.append((trial, result))

    run_trials([Trial(trials[0].spec, faults=[]), *trials], out, 1, take)
    return played[1:]


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Origin, list[Trial]])
    try:
        sys.stdout.buffer.write(msgspec.json.encode(_play(*asked, Path(sys.argv[1]))))
    except UserFacingError as error:
        sys.stdout.buffer.write(msgspec.json.encode(str(error)))
