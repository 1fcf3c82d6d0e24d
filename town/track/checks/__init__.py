"""The Track's evaluator: one request's custody and answer, then what each fault showed."""

from collections.abc import Iterable

from protocol.records import Event, Json, Stage
from town.base.shapes import fit
from town.evidence.verdicts import skip_after_break
from town.track.checks.exchange import exchange_stages
from town.track.checks.faults import fault_stages, portable_identity
from town.track.checks.history import History
from town.track.profile import TrackProfile

VERSION = "town-track-1"


def judge(history: History) -> list[Stage]:
    return skip_after_break([*exchange_stages(history), *fault_stages(history), portable_identity(history)])


def evaluate(profile: Json, events: Iterable[Event]) -> list[Stage]:
    history = History(fit(profile, TrackProfile))
    try:
        for event in events:
            history.add(event)
        return judge(history)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"an event lacks what its kind must hold: {error!r}") from None
