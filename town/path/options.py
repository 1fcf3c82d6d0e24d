"""What one Path run is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from protocol.records import Json
from town.base.errors import InputError
from town.base.urls import bare_url, normalise_url
from town.evidence.rerun import flags, rerun_config
from town.path.baseline import Baseline
from town.path.loading import DEFAULT_PROFILE, LoadedProfile, load_profile


@dataclass(frozen=True)
class PathOptions:
    """Give `url`, or `index` with `agent_name`. Raises `InputError`."""

    profile: LoadedProfile = field(default_factory=load_profile)
    url: str | None = field(default=None, repr=False)
    index: Path | None = None
    agent_name: str | None = None
    pin_card_digest: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    timeout_s: float | None = None
    """By default, the profile's."""
    baseline: Baseline | None = None
    strict: bool = False
    """Fail for a risk too."""

    def __post_init__(self) -> None:
        if (self.url is None) == (self.index is None):
            raise InputError("Say where the agent is with either --url or --index.")
        if (self.index is None) != (self.agent_name is None):
            raise InputError("--index and --agent-name go together. Give both or neither.")
        if self.pin_card_digest is not None and not self.pin_card_digest.strip():
            raise InputError("--pin-card-digest is empty. Give the card's digest, or leave the option out.")
        if self.url is not None:
            normalise_url(self.url)

    @property
    def total_s(self) -> float:
        return self.timeout_s or self.profile.value.limits.timeout_seconds

    def rerun(self) -> Json:
        given = {
            "--url": self.url and bare_url(normalise_url(self.url)),
            "--index": self.index,
            "--agent-name": self.agent_name,
            "--path-profile": self.profile.source != DEFAULT_PROFILE and self.profile.source,
            "--pin-card-digest": self.pin_card_digest,
            "--ca-file": self.ca_file,
            "--timeout": self.timeout_s,
            "--strict": self.strict,
            "--baseline": self.baseline and self.baseline.path,
        }
        inputs = [f"the {name} header" for name in self.headers]
        if self.url and bare_url(url := normalise_url(self.url)) != url:
            inputs.append("the URL's credentials, query or token")
        return rerun_config(["test-agent", *flags(given)], inputs)
