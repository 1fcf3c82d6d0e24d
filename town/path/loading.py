"""Finding a Path profile by name or as a file."""

from dataclasses import dataclass

from msgspec.structs import replace

from town.base.places import bundled, locate
from town.evidence.strictness import as_meant
from town.modes import read_profile
from town.path.profile import PathProfile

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
    path = locate(name_or_file, "Path profile", by_name)
    source = path.stem if path in files.values() else name_or_file
    document = read_profile(path, "path")
    profile = document.convert(PathProfile)
    if profile.expect is not None:
        profile = replace(profile, expect=as_meant(profile.expect, document, ("expect",)))
    name = profile.name or path.stem
    # A receipt or a badge gives the name alone, so an edited copy must not pass for the original.
    if (original := by_name.get(name.lower())) and original.read_bytes() != path.read_bytes():
        name += " (edited)"
    return LoadedProfile(replace(profile, name=name), source)
