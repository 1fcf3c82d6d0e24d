"""The pool profiles, and that each stage can fail."""

from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from tests.support import statuses, town, town_json
from town.base.errors import InputError
from town.evidence.verify import verify
from town.modes import mode_to_run, mode_to_vary
from town.pool.policy_checks import evaluate
from town.pool.profile import find_profile
from town.pool.runner import run_pool


async def test_five_of_fifteen_assignments_run_and_the_writer_fetches_nothing(tmp_path):
    bundle = await run_pool(find_profile("pool-shared-work"), tmp_path, ["run"])
    events = list(verify(bundle.path).require().events())
    assert set(statuses(bundle.result.stages).values()) == {"passed"}
    assert [sum(event.kind == kind for event in events) for kind in ("task_ran", "fetched")] == [5, 5]
    (report,) = [event.detail for event in events if event.kind == "report_ran"]
    assert (report["value"], report["fetches"]) == (6480, 0)


def test_a_killed_winners_task_is_taken_over_and_each_stage_can_fail(tmp_path):
    result = town_json("run", "pool-killed-winner", "--out", tmp_path)
    assert list(statuses(result).values()) == ["passed"] * 8
    bundle = verify(Path(result["bundle"])).require()
    events = list(bundle.events())
    assert [event.detail["status"] for event in events if event.kind == "worker_exited"].count(-9) == 1

    def doubled(kind, times=2):
        return [it for event in events for it in [event] * (times if event.kind == kind else 1)]

    def changed(kind, **detail):
        return [replace(it, detail=it.detail | detail) if it.kind == kind else it for it in events]

    for stage, broken in [
        ("one_holder", doubled("task_won")),
        ("one_holder", changed("task_completed", fence="old")),
        ("accepted_once", doubled("task_completed")),
        ("accepted_once", changed("task_completed", result="late")),
        ("no_repeated_work", doubled("task_ran")),
        ("fetched_once", doubled("fetched")),
        ("facts_signed", changed("fact_checked", status="invalid")),
        ("writer_inherits", changed("report_ran", fetches=1)),
        ("taken_over", doubled("task_reopened", 0)),
        ("stale_fence_refused", changed("stale_fence_presented", outcome="accepted")),
    ]:
        assert statuses(evaluate(bundle.profile, broken))[stage] == "failed", stage
    assert "passed" not in statuses(evaluate(bundle.profile, [])).values()


async def test_bad_records_are_parked_and_mended_and_each_policy_stage_can_fail(tmp_path):
    bundle = await run_pool(find_profile("pool-bad-record"), tmp_path, ["run"])
    events = list(verify(bundle.path).require().events())
    assert list(statuses(bundle.result.stages).values()) == ["passed"] * 10
    parked = {event.subject: event.detail["failures"] for event in events if event.kind == "parked_listed"}
    assert parked == {"Bolt Ltd": 1, "Dune Co": 3}

    def without(kind):
        return [event for event in events if event.kind != kind]

    def changed(kind, **fields):
        return [replace(it, **fields) if it.kind == kind else it for it in events]

    for stage, broken in [
        ("attempts_limited", events + [it for it in events if it.kind == "task_failed"][:1]),
        ("backoff_kept", changed("task_won", at=events[0].at)),
        ("parked_with_error", without("parked_listed")),
        ("parked_with_error", changed("parked_listed", detail={"error": "?"})),
        ("parked_with_error", without("task_completed")),
        ("retried_after_repair", without("task_unparked")),
    ]:
        assert statuses(evaluate(bundle.profile, broken))[stage] == "failed", stage
    assert "passed" not in statuses(evaluate(bundle.profile, [])).values()


@pytest.mark.parametrize("heeded", [True, False])
async def test_a_town_that_ignored_retry_after_would_fail_its_profile(heeded, tmp_path, monkeypatch):
    if not heeded:
        monkeypatch.setattr("protocol.pools.DELAY_S_MAX", 0)
    profile = find_profile("pool-rate-limited")
    patient = replace(profile.outages["Acme Corp"], retry_after_seconds=0.8 if heeded else 30)
    bundle = await run_pool(
        replace(profile, workers=1, outages=profile.outages | {"Acme Corp": patient}), tmp_path, []
    )
    unmet = {name for name, status in statuses(bundle.result.stages).items() if status != "passed"}
    assert unmet == (set() if heeded else {"backoff_kept"})


async def test_a_profile_of_ones_own_is_checked_and_judged(tmp_path):
    profile = replace(find_profile("pool-shared-work"), workers=1, tasks=["a"], facts={"b": 1})
    (file := tmp_path / "mine.json").write_bytes(msgspec.json.encode(profile))
    assert mode_to_run(str(file), {}).kind == "pool"
    bundle = await run_pool(find_profile(str(file)), tmp_path, ["run"])
    assert "cannot load 'a'" in bundle.result.stages[1].note
    assert bundle.result.verdict == "failed"
    with pytest.raises(InputError, match="must define"):
        await run_pool(replace(profile, source="fn f():\n  D 1"), tmp_path, [])
    with pytest.raises(InputError, match="--seed"):
        mode_to_run(str(file), {"seed": 0})
    with pytest.raises(InputError, match="only town run"):
        mode_to_vary(str(file), {})
    assert "pool-killed-winner" in town("profiles").stdout
