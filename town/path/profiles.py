"""Finding a Path profile by name or as a file."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from town.base.documents import load_document
from town.base.errors import InputError
from town.base.places import bundled
from town.base.text import unknown
from town.evidence.evaluators.path.profile import PathProfile

DEFAULT_PROFILE = "a2a-capability-fulfillment@0.3"


@dataclass(frozen=True)
class LoadedProfile:
    value: PathProfile
    source: str
    """The name or file that finds it again."""


def load_profile(name_or_file: str = DEFAULT_PROFILE) -> LoadedProfile:
    """A bundled name may leave out its `@version`. Raises `InputError`."""
    files = bundled("path")
    by_name = {name.partition("@")[0]: path for name, path in files.items()} | files
    if (path := by_name.get(name_or_file.strip().lower())) is not None:
        source = path.stem
    else:
        path, source = Path(name_or_file), name_or_file
        if not (path.exists() or path.suffix.lower() in (".yaml", ".yml", ".json") or len(path.parts) > 1):
            raise InputError(unknown("Path profile", name_or_file, files))
    profile = load_document(path).convert(PathProfile)
    name = profile.name or path.stem
    # A receipt or a badge gives the name alone, so an edited copy must not pass for the original.
    if (original := by_name.get(name.lower())) and original.read_bytes() != path.read_bytes():
        name += " (edited)"
    return LoadedProfile(replace(profile, name=name), source)
