"""`town-pool-2`, which adds the failure policy: backoff, `Retry-After`, parking and retrying."""

from collections.abc import Iterable

from protocol.records import Event, Json, Stage
from town.base.shapes import fit
from town.base.text import counted, excerpt
from town.evidence.index import EventIndex
from town.evidence.verdicts import failed, inconclusive, passed
from town.pool import checks
from town.pool.profile import PoolProfile

VERSION = "town-pool-2"

_FIX = "Please report this bundle."
_CLOCK_SLACK_S = 0.001


def _backoff_kept(profile: PoolProfile, history: EventIndex) -> Stage:
    """The waits are worked out from the profile, and not taken from the town's word."""
    name, retries = "backoff_kept", []
    for task, outage in profile.outages.items():
        wins = history.of("task_won", task)
        for number, failure in enumerate(_failures_before_repair(history, task)):
            later = [win for win in wins if win.detail["fence"] > failure.detail["fence"]]
            if failure.detail["retry_at"] is None or not later:
                continue
            least_s = max(profile.backoff_seconds * 2**number, outage.retry_after_seconds or 0)
            if (waited_s := later[0].at - failure.at) < least_s - _CLOCK_SLACK_S:
                expected, seen = (
                    f"{excerpt(task)} to wait {least_s:g} s after failure {number + 1}",
                    f"{waited_s:.3f} s",
                )
                return failed(name, expected=expected, seen=seen, evidence=[failure, later[0]], fix=_FIX)
            retries += [failure, later[0]]
    if not retries:
        return inconclusive(name, "No task was tried again.")
    note = f"Each of {counted(len(retries) // 2, 'new attempt')} waited out its backoff and any Retry-After."
    return passed(name, note, retries)


def _attempts_limited(profile: PoolProfile, history: EventIndex) -> Stage:
    name, evidence = "attempts_limited", []
    for task, outage in profile.outages.items():
        if not history.of("fetch_refused", task):
            return inconclusive(name, f"{excerpt(task)} was never fetched, so its outage never struck.")
        failures, due = _failures_before_repair(history, task), outage.failures_under(profile.attempts)
        if len(failures) != due:
            expected = f"{counted(due, 'failed attempt')} at {excerpt(task)}"
            return failed(name, expected=expected, seen=str(len(failures)), evidence=failures, fix=_FIX)
        evidence += failures
    return passed(
        name, f"{counted(len(evidence), 'attempt')} failed, as many as the policy allows for.", evidence
    )


def _parked_with_error(profile: PoolProfile, history: EventIndex) -> Stage:
    name, listed = "parked_with_error", history.of("parked_listed")
    if not (repairs := history.of("source_repaired")):
        return inconclusive(name, "The workers never finished.")
    due = sorted(profile.doomed)
    if (parked := sorted(event.subject for event in listed)) != due:
        return failed(
            name,
            expected=f"{excerpt(due)} parked",
            seen=excerpt(parked),
            evidence=listed or repairs,
            fix=_FIX,
        )
    for event in listed:
        if (status := f"HTTP {profile.outages[event.subject].status}") not in event.detail["error"]:
            seen = excerpt(event.detail["error"])
            return failed(
                name, expected=f"an error that names {status}", seen=seen, evidence=[event], fix=_FIX
            )
    rest = [task for task in profile.tasks if task not in due]
    done = {event.subject for event in history.of("task_completed") if event.at <= repairs[0].at}
    if late := [task for task in rest if task not in done]:
        return failed(
            name,
            expected="every other task done",
            seen=f"{excerpt(late[0])} left",
            evidence=repairs,
            fix=_FIX,
        )
    note = f"{counted(len(due), 'task')} parked and listed with the cause, and the other {len(rest)} done."
    return passed(name, note, listed)


def _retried_after_repair(profile: PoolProfile, history: EventIndex) -> Stage:
    name, evidence = "retried_after_repair", []
    if not (repairs := history.of("source_repaired")):
        return inconclusive(name, "The source was never repaired.")
    for task in profile.doomed:
        reopened, done = history.of("task_unparked", task), history.of("task_completed", task)
        if not (reopened and done):
            expected = f"{excerpt(task)} to be opened again and done"
            return failed(name, expected=expected, seen="it stay parked", evidence=repairs, fix=_FIX)
        evidence += [*reopened, *done]
    return passed(name, "Once the source was repaired, each parked task was tried again and done.", evidence)


def _failures_before_repair(history: EventIndex, task: str) -> list[Event]:
    repaired_at = min([event.at for event in history.of("source_repaired")], default=float("inf"))
    return [event for event in history.of("task_failed", task) if event.at <= repaired_at]


def evaluate(record: Json, events: Iterable[Event]) -> list[Stage]:
    profile, seen = fit(record, PoolProfile), list(events)
    stages = [_attempts_limited] if profile.outages else []
    if any(
        it.failures_under(profile.attempts) > (task in profile.doomed) for task, it in profile.outages.items()
    ):
        stages.append(_backoff_kept)
    if profile.doomed:
        stages += [_parked_with_error, _retried_after_repair]
    history = EventIndex(seen)
    return checks.evaluate(record, seen) + [stage(profile, history) for stage in stages]
