"""Finding and reading Track profiles."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from town.base.errors import InputError
from town.base.places import bundled, locate
from town.base.text import unknown
from town.evidence.strictness import as_meant
from town.modes import read_profile
from town.track.profile import TrackProfile


@dataclass(frozen=True)
class Found:
    profile: TrackProfile
    file: Path | None = None
    """The user's file, unless the profile is bundled."""

    def participant(self, word: str) -> str:
        """The participant that a user means by a name or a role. Raises `InputError`."""
        roles = self.profile.roles
        meanings: dict[str, str] = {role: name for name, role in roles.items()} | {
            name.lower(): name for name in roles
        }
        if word.lower() not in meanings:
            raise InputError(unknown("role", word, meanings))
        return meanings[word.lower()]


def find_profile(target: str) -> Found:
    """A bundled profile by name, or a file. Raises `InputError`."""
    profiles = bundled("track")
    path = locate(target, "profile", profiles)
    document = read_profile(path, "track")
    profile = document.convert(TrackProfile)
    # A response that states only its kind is still a test: that one such answer arrives.
    if profile.response is not None and document.value["response"].keys() & {"fields", "pattern", "schema"}:
        profile = replace(profile, response=as_meant(profile.response, document, ("response",)))
    return Found(profile, None if path in profiles.values() else path)
