"""Trials on the Path."""

from pathlib import Path

import msgspec

from protocol.canonical import fingerprint
from town.base.errors import InputError
from town.evidence.bundle import Bundle
from town.path import PathOptions, load_profile, run_async
from town.trials import ENDING_S, Faults, Spec, Subject, Trial, TrialResult


class PathSubject(Subject):
    """Town only calls this agent, so it can repeat a trial but break nothing in it."""

    def __init__(self, spec: Spec) -> None:
        self._options = PathOptions(
            load_profile(spec.target),
            url=spec.url,
            headers=dict(spec.headers),
            ca_file=Path(spec.ca_file) if spec.ca_file else None,
            timeout_s=spec.timeout_s,
        )
        profile = self._options.profile.value
        self.name, self.fingerprint = profile.name, fingerprint(msgspec.to_builtins(profile))
        self.limit_s = self._options.total_s + ENDING_S

    async def play(self, trial: Trial, out: Path) -> TrialResult:
        bundle = await run_async(self._options, out)
        return TrialResult.of(bundle.result.verdict, bundle.result.stages, [], bundle=trial.settle(bundle))

    def as_yaml(self, trial: Trial, folder: Path) -> bytes:
        raise InputError("a Path profile takes no faults. Remove --faults, or use a Surround profile.")

    def tell(self, faults: Faults, bundle: Bundle) -> list[str]:
        return []
