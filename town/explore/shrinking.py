"""Making a trial that breaks as small as it can be: fewer faults, and then whatever else its mode can cut."""

from collections.abc import Awaitable, Callable, Collection
from itertools import islice

from msgspec.structs import replace

from town.trials import Subject, Symptom, Trial, TrialResult, action_of

_SIMPLER_TRIALS_MAX = 300


class Shrinker:
    def __init__(
        self,
        subject: Subject,
        play: Callable[[Trial], Awaitable[TrialResult]],
        symptom: Symptom,
        skip: Collection[str],
    ) -> None:
        self._subject = subject
        self._play = play
        self._symptom = symptom
        self._skip = skip
        self._tries_left = _SIMPLER_TRIALS_MAX

    async def shrink(self, trial: Trial, result: TrialResult) -> tuple[Trial, TrialResult]:
        """In the end, removing any one fault makes the symptom go."""
        self._trial, self._result = trial, result
        await self._remove_faults()
        while await self._simplify():
            await self._remove_faults()
        return self._trial, self._result

    async def _remove_faults(self) -> None:
        """Long stretches first, and late ones before early ones, whose loss would change all that follows."""
        length = max(len(self._faults) // 2, 1)
        while length:
            count = end = len(self._faults)
            while end > 0:
                start = max(end - length, 0)
                await self._accepts(replace(self._trial, faults=self._faults[:start] + self._faults[end:]))
                end = min(start, len(self._faults))
            length = length // 2 or int(len(self._faults) < count)

    async def _simplify(self) -> bool:
        """One pass over the mode's simpler forms. After a success it goes on from the same place."""
        place, before = 0, self._trial
        while self._tries_left:
            forms = self._subject.simpler(self._trial, self._result, self._symptom)
            allowed = (it for it in forms if not any(action_of(f) in self._skip for f in it.faults or ()))
            if (simpler := next(islice(allowed, place, None), None)) is None:
                break
            self._tries_left -= 1
            place += not await self._accepts(simpler)
        return self._trial is not before

    async def _accepts(self, trial: Trial) -> bool:
        if not (result := await self._play(trial)).showing(self._symptom):
            return False
        played = trial.as_played(result)
        if trial.settings != self._trial.settings and (
            played.settings != trial.settings
            # A town that is cut down too far breaks by itself.
            or (await self._play(replace(trial, faults=[]))).verdict != "passed"
        ):
            return False
        self._trial, self._result = played, result
        return True

    @property
    def _faults(self) -> list[object]:
        return self._trial.faults or []
