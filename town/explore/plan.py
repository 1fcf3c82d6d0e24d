"""A campaign's plan: every cell and every seed, fixed on disk before the first trial."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from protocol.canonical import fingerprint
from town.base.errors import CheckFailed, InputError
from town.base.files import create_secret, sync_folder, write_atomically
from town.base.setting_values import spell_setting
from town.base.urls import bare_url, normalise_url
from town.evidence.bundle import encode_record, read_record
from town.explore.record import make_folder, name_folder
from town.trials import Faults, Keep, Pairs, Spec, Subject, Trial, build_subject
from town.version import __version__

PLAN = "plan.json"
CELLS_MAX = 1000


class Cell(Struct, frozen=True, omit_defaults=True):
    """One subject, under one set of faults and one choice of layers and settings."""

    name: str
    spec: Spec
    fingerprint: str
    seed: int | None = None
    """In the Lab, that of its first trial. Each later one adds 1."""
    faults: Faults | None = None
    """In place of the subject's own."""
    units: dict[str, str] = {}
    """Its measures, each with its unit."""


class Access(Struct, frozen=True):
    """How to reach the user's agents. It may hold secrets, so a plan holds only its seal."""

    agents: Pairs = ()
    url: str | None = None
    headers: Pairs = ()

    def seal(self, salt: str) -> str:
        """Slow to guess from. Headers and a URL's credentials are left out, since tokens are renewed."""
        if not (self.agents or self.url):
            return ""
        said = msgspec.json.encode([sorted(self.agents), self.url and bare_url(normalise_url(self.url))])
        return "scrypt:" + hashlib.scrypt(said, salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=32).hex()

    def grant(self, spec: Spec) -> Spec:
        return replace(spec, agents=self.agents, url=self.url, headers=self.headers)


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """plan.json"""

    format: Literal[1] = 1
    campaign_id: str
    town: str
    created_at: float
    trials: Annotated[int, Meta(ge=1)]
    """For each cell."""
    keep: Keep
    access_seal: str
    cells: Annotated[list[Cell], Meta(min_length=1)]

    @property
    def total(self) -> int:
        return self.trials * len(self.cells)

    @property
    def fingerprint(self) -> str:
        return fingerprint(msgspec.to_builtins(self))

    def all_trials(self, folder: Path, access: Access) -> Iterator[Trial]:
        """Round by round, so that the cells of an interrupted campaign have had equal shares."""
        specs = [access.grant(cell.spec) for cell in self.cells]
        files = [str(_cell_file(folder, index)) for index in range(len(specs))]
        for number, (index, cell) in ((n, it) for n in range(self.trials) for it in enumerate(self.cells)):
            seed = None if cell.seed is None else cell.seed + number
            file = None if cell.faults is None else files[index]
            yield Trial(specs[index], seed, cell.faults, file, self.keep, place=(index, number + 1))


class Matrix(Struct, frozen=True):
    """A cell for each subject, each set of faults, and each way to choose the layers and the settings."""

    specs: Sequence[Spec]
    faults: Sequence[Faults | None] = (None,)
    layers: Mapping[str, Sequence[str]] = {}
    settings: Mapping[str, Sequence[str]] = {}

    def cells(self, build: Callable[[Spec], Subject], seed: int | None) -> Iterator[Cell]:
        sweeps_a_fault = any(name.startswith(("faults.", "faults[")) for name in self.settings)
        choices = product(self.specs, _choices(self.layers), _choices(self.settings), self.faults)
        for given, layers, settings, faults in choices:
            if sweeps_a_fault and faults is not None:  # They must be in place before they can be changed.
                settings, faults = (("faults", spell_setting(faults)), *settings), None
            subject = build(
                spec := replace(given, layers=layers or given.layers, settings=settings or given.settings)
            )
            first = subject.seed if seed is None or subject.seed is None else seed
            yield Cell(subject.name, spec.public(), subject.fingerprint, first, faults, dict(subject.units))

    @property
    def size(self) -> int:
        return math.prod(map(len, [self.specs, self.faults, *self.layers.values(), *self.settings.values()]))


def _choices(values: Mapping[str, Sequence[str]]) -> Iterator[Pairs]:
    return product(*([(name, value) for value in it] for name, it in values.items()))


def commit(
    matrix: Matrix, out: Path, *, trials: int, seed: int | None = None, keep: Keep | None = None
) -> Path:
    """Check every cell, then write the plan into a new folder under `out`. Raises `InputError`."""
    if matrix.size > CELLS_MAX:
        raise InputError(f"{matrix.size:,} cells are over the limit of {CELLS_MAX:,}. Split the campaign.")
    build, first, folder = cache(build_subject), matrix.specs[0], name_folder(out, "campaign")
    access, cells = Access(first.agents, first.url, first.headers), list(matrix.cells(build, seed))
    files = {
        _cell_file(folder, index): build(spec).as_yaml(Trial(spec, cell.seed, cell.faults), folder)
        for index, cell in enumerate(cells)
        if cell.faults is not None and (spec := access.grant(cell.spec))
    }
    plan = Plan(
        campaign_id=folder.name,
        town=__version__,
        created_at=time.time(),
        trials=trials,
        # A simulated trial can be run again from its seed. Any other leaves its only evidence in its bundle.
        keep=keep or ("failed" if build(access.grant(cells[0].spec)).simulated else "all"),
        access_seal=access.seal(folder.name),
        cells=cells,
    )
    make_folder(folder)
    for path, data in files.items():
        create_secret(path, data)
    write_atomically(folder / PLAN, encode_record(plan))
    sync_folder(folder)
    return folder


def read_plan(folder: Path) -> Plan:
    """Raises `InputError`."""
    if not (folder / PLAN).exists():
        raise InputError(f"{folder}: this is not a campaign. Give a folder such as runs/campaign-1a2b3c.")
    try:
        return read_record(folder / PLAN, Plan)
    except CheckFailed as error:
        raise InputError(f"{folder}/{error}") from None


def require_unchanged(plan: Plan, access: Access) -> None:
    """Raises `InputError` unless trials run here and now would be those that the plan committed to."""
    if plan.town != __version__:
        raise InputError(
            f"the campaign was planned by Town {plan.town}, and this is {__version__}. Use that one."
        )
    if access.seal(plan.campaign_id) != plan.access_seal:
        raise InputError("the campaign was planned with other agents. Give the same --agent or --url again.")
    for spec, planned in {cell.spec: cell.fingerprint for cell in plan.cells}.items():
        if build_subject(access.grant(spec)).fingerprint != planned:
            raise InputError(
                f"{spec.target} or one of its plugins is not what the campaign planned. "
                "Restore it, or start a new campaign."
            )


def _cell_file(folder: Path, index: int) -> Path:
    return folder / f"cell-{index}.yaml"
