"""`town-pool-1`, which never changes: was each task held by one at a time, done once, and fetched once?"""

from collections.abc import Iterable

from protocol.records import Event, Json, Stage
from town.base.shapes import fit
from town.base.text import counted, excerpt
from town.evidence.index import EventIndex
from town.evidence.verdicts import failed, inconclusive, passed
from town.pool.profile import PoolProfile

WRITER = "writer"

_FIX = "Please report this bundle."


class _History(EventIndex):
    def __init__(self, profile: PoolProfile, events: Iterable[Event]) -> None:
        self.profile = profile
        self.custody: list[Event] = []
        super().__init__(events)

    def add(self, event: Event) -> None:
        super().add(event)
        if event.kind in ("task_won", "task_reopened", "task_completed"):
            self.custody.append(event)


def _one_holder(history: _History) -> Stage:
    name = "one_holder"
    fences: dict[str, str | None] = {}
    for event in history.custody:
        held, winning = fences.get(event.subject), event.kind == "task_won"
        if held != (None if winning else event.detail["fence"]):
            seen = f"{event.kind} for {excerpt(event.subject)} out of turn"
            return failed(name, expected="one live fence a task", seen=seen, evidence=[event], fix=_FIX)
        fences[event.subject] = {"task_won": event.detail["fence"], "task_completed": "done"}.get(event.kind)
    if not (wins := history.of("task_won")):
        return inconclusive(name, "No task was won.")
    agents = counted(len({event.detail["agent"] for event in wins}), "agent")
    return passed(name, f"{counted(len(wins), 'claim')} won by {agents}, never two at once for a task.", wins)


def _accepted_once(history: _History) -> Stage:
    name = "accepted_once"
    for task in history.profile.tasks:
        done, runs = history.of("task_completed", task), history.of("task_ran", task)
        if len(done) != 1:
            errors = [run.detail["error"] for run in runs if "error" in run.detail]
            seen, fix = counted(len(done), "result"), f"It failed: {errors[0]}" if errors else _FIX
            return failed(
                name, expected=f"one result for {excerpt(task)}", seen=seen, evidence=done + runs, fix=fix
            )
        accepted = {"agent": done[0].detail["agent"], "value": done[0].detail["result"]}
        if not any(accepted.items() <= run.detail.items() for run in runs):
            expected = f"the result of {excerpt(task)} to be what its holder's run gave"
            return failed(name, expected=expected, seen=excerpt(accepted["value"]), evidence=done, fix=_FIX)
    note = f"Each of {counted(len(history.profile.tasks), 'task')} has one result, from its holder's run."
    return passed(name, note, history.of("task_completed"))


def _no_repeated_work(history: _History) -> Stage:
    name, profile = "no_repeated_work", history.profile
    for task in profile.tasks:
        runs = history.of("task_ran", task)
        if not runs:
            return inconclusive(name, f"{excerpt(task)} never ran.")
        if len(runs) > 1 + len(history.of("task_reopened", task)):
            expected = f"one run of {excerpt(task)} for each claim"
            return failed(name, expected=expected, seen=counted(len(runs), "run"), evidence=runs, fix=_FIX)
    runs = history.of("task_ran")
    return passed(name, f"{len(runs)} of the {profile.workers * len(profile.tasks)} assignments ran.", runs)


def _fetched_once(history: _History) -> Stage:
    name, fetches = "fetched_once", history.of("fetched")
    for uri in dict.fromkeys(event.subject for event in fetches):
        if len(again := history.of("fetched", uri)) > 1:
            expected, fix = f"one fetch of {excerpt(uri)}", "Use load, not refetch, to share a fact."
            return failed(name, expected=expected, seen=str(len(again)), evidence=again, fix=fix)
    if not fetches:
        return inconclusive(name, "Nothing was fetched.")
    return passed(name, f"{counted(len(fetches), 'uri')}, each fetched once.", fetches)


def _facts_signed(history: _History) -> Stage:
    name, checks = "facts_signed", history.of("fact_checked")
    if bad := [event for event in checks if event.detail["status"] != "ok"]:
        seen = f"{excerpt(bad[0].subject)} {bad[0].detail['status']}"
        return failed(name, expected="a good signature on each fact", seen=seen, evidence=bad, fix=_FIX)
    if not checks:
        return inconclusive(name, "The pool holds no facts.")
    signers = counted(len({event.detail["signer"] for event in checks}), "agent")
    return passed(name, f"The pool's {counted(len(checks), 'fact')} verify, signed by {signers}.", checks)


def _writer_inherits(history: _History) -> Stage:
    name = "writer_inherits"
    if not (reports := history.of("report_ran")):
        return inconclusive(name, "The writer never ran.")
    detail = reports[0].detail
    if "error" in detail or detail["fetches"]:
        seen = detail.get("error") or f"it fetch {counted(detail['fetches'], 'uri')}"
        fix = "Have report use only what work loads."
        return failed(name, expected="a report from inherited facts", seen=seen, evidence=reports, fix=fix)
    return passed(name, f"The writer reported {excerpt(detail['value'])} and fetched nothing.", reports)


def _taken_over(history: _History) -> Stage:
    name = "taken_over"
    if not (kills := history.of("winner_killed")):
        return inconclusive(name, "No winner was killed, so the fault never fired.")
    task, victim = kills[0].subject, kills[0].detail["agent"]
    lapses = [it for it in history.of("task_reopened", task) if it.detail["why"] == "lapsed"]
    heirs = [it for it in history.of("task_completed", task) if it.detail["agent"] != victim]
    if not (lapses and heirs):
        expected = f"the lease on {excerpt(task)} to lapse, and another agent to finish it"
        return failed(name, expected=expected, seen="no such takeover", evidence=kills, fix=_FIX)
    heir = heirs[0].detail["agent"]
    note = f"{victim} was killed holding {excerpt(task)}. Its lease lapsed, and {heir} took over."
    return passed(name, note, [*kills, *lapses, *heirs])


def _stale_fence_refused(history: _History) -> Stage:
    name = "stale_fence_refused"
    if not (tries := history.of("stale_fence_presented")):
        return inconclusive(name, "The dead winner's fence was never presented.")
    if (outcome := tries[0].detail["outcome"]) != "stale_fence":
        return failed(name, expected="stale_fence", seen=outcome, evidence=tries, fix=_FIX)
    return passed(name, "A late result under the dead winner's fence was refused.", tries)


def evaluate(profile: Json, events: Iterable[Event]) -> list[Stage]:
    history = _History(fit(profile, PoolProfile), events)
    stages = [_one_holder, _accepted_once, _no_repeated_work, _fetched_once, _facts_signed, _writer_inherits]
    if history.profile.fault == "kill_winner":
        stages += [_taken_over, _stale_fence_refused]
    return [stage(history) for stage in stages]
