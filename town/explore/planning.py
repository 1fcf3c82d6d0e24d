"""From the options of `town campaign` to a committed plan."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from town.base import yaml_values
from town.base.errors import InputError
from town.base.setting_values import parse_setting, spell_setting
from town.base.text import excerpt
from town.explore.plan import Access, Matrix, commit
from town.modes import MODES, mode_to_vary
from town.trials import Faults, Spec

_NOT_ON_THE_PATH = ("wire", "agent", "layer", "plugin", "set", "model", "identity")


def access_of(options: Mapping[str, Any]) -> Access:
    """Raises `InputError`."""
    if options["url"] is None:
        if options["headers"] or options["ca_file"]:
            raise InputError("--header and --ca-file are for an agent that Town calls. Add --url URL.")
        return Access(tuple(options["agent"].items()))
    from town.agents.a2a.credentials import auth_headers

    return Access(url=options["url"], headers=tuple(auth_headers(options["headers"]).items()))


def commit_campaign(targets: Sequence[str], access: Access, options: Mapping[str, Any]) -> Path:
    """The new campaign's folder. Raises `InputError`."""
    specs = _path_specs(targets, options) if access.url is not None else _run_specs(targets, options)
    if options["seed"] is not None and specs[0].mode != "lab":
        raise InputError(f"--seed is for a Lab scenario, and {specs[0].target} is not one.")
    matrix = Matrix(
        [_anchored(access.grant(spec)) for spec in specs],
        [_faults(text) for text in options["faults"]] or [None],
        {layer: [name.strip() for name in names.split(",")] for layer, names in options["layer"].items()},
        {name: _values(name, text) for name, text in options["set"].items()},
    )
    return commit(
        matrix,
        options["out"],
        trials=options["trials"],
        seed=options["seed"],
        keep=options["keep"],
    )


def _run_specs(targets: Sequence[str], options: Mapping[str, Any]) -> list[Spec]:
    if not targets:
        raise InputError("name a scenario or a profile, or give --url URL or --resume FOLDER.")
    specs = [Spec.from_options(mode_to_vary(target, options).kind, target, options) for target in targets]
    if other := next((spec for spec in specs if spec.mode != specs[0].mode), None):
        raise InputError(f"{targets[0]} and {other.target} are for different modes. Run a campaign for each.")
    return specs


def _path_specs(targets: Sequence[str], options: Mapping[str, Any]) -> list[Spec]:
    from town.path import DEFAULT_PROFILE

    if given := next((name for name in _NOT_ON_THE_PATH if options[name]), None):
        raise InputError(f"--{given} is not for an agent that Town calls at --url. Leave it out.")
    ca_file = options["ca_file"] and str(options["ca_file"].absolute())
    return [
        Spec("path", target, timeout_s=options["timeout"], ca_file=ca_file)
        for target in targets or [DEFAULT_PROFILE]
    ]


def _anchored(spec: Spec) -> Spec:
    """A file is named by its whole path, so that the campaign can be resumed from anywhere."""
    is_file = spec.target.lower() not in MODES[spec.mode].bundled() and Path(spec.target).exists()
    return replace(spec, target=str(Path(spec.target).absolute())) if is_file else spec


def _values(name: str, text: str) -> list[str]:
    """They are read as the items of a YAML list, so that a comma inside quotes or brackets is kept."""
    if name == "seed":
        raise InputError("--set seed: each trial has its own. Give the first with --seed.")
    if not isinstance(values := parse_setting(name, f"[{text}]"), list) or not values:
        raise InputError(f"--set {name}: give values with commas between them, as in {name}=1,2,3.")
    return list(dict.fromkeys(map(spell_setting, values)))


def _faults(text: str) -> Faults:
    try:
        value = yaml_values.parse(text.encode(errors="replace"))
    except yaml_values.YamlError as error:
        raise InputError(f"--faults {excerpt(text)}: {error}") from None
    if value is None or text.strip().lower() == "none":
        return []
    return value if isinstance(value, list) else [value]
