"""The search finds every planted bug with its default settings, and nothing on any fixed twin."""

from pathlib import Path

import pytest
import trio

from tests.explore import corpus
from tests.explore.searching import explore
from tests.surround import corpus as surrounded
from town import lab
from town.evidence.verify import verify


async def assert_lab_file_is_minimal(found):
    setup = lab.load(found.file)
    assert (await lab.play(setup)).violations()
    faults = setup.scenario.faults
    for index in range(len(faults)):
        fewer = await lab.play(lab.load(found.file).but(faults=faults[:index] + faults[index + 1 :]))
        # Another stage that breaks with fewer faults is a finding of its own.
        assert found.stage not in [stage.name for stage in fewer.violations()[:1]]


def planted_finding(name, report):
    """A surrounded agent's must be of the stage and the severity that its bug calls for."""
    if bug := surrounded.BUGS.get(name):
        return next(
            (it for it in report.findings if (it.stage, it.severity) == (bug.stage, bug.severity)), None
        )
    return report.counterexample


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("mode", "planted"), [("lab", 13), ("track", 4), ("surround", 9)])
async def test_every_bug_is_found_and_no_twin_is_blamed(mode, planted, tmp_path):
    bugs, twins = (
        {name: spec for name, spec in specs(tmp_path).items() if spec.mode == mode}
        for specs in (corpus.bugs, corpus.twins)
    )
    # Searches of real processes mostly wait, so two go at once. The Lab's only compute.
    reports, turns = {}, trio.CapacityLimiter(1 if mode == "lab" else 2)

    async def run(name, spec):
        async with turns:
            reports[name] = await explore(spec, tmp_path, jobs=1 if mode == "lab" else None, first_only=True)

    async with trio.open_nursery() as nursery:
        for name, spec in (bugs | twins).items():
            nursery.start_soon(run, name, spec)

    assert len(bugs) >= planted
    assert {name: it.clean_run.note for name, it in reports.items() if it.clean_run.verdict != "passed"} == {}
    assert [name for name in bugs if planted_finding(name, reports[name]) is None] == []
    for name in twins:
        assert (reports[name].counterexample, reports[name].errors) == (None, []), name
        assert "exactly_one_effect" not in [it.stage for it in reports[name].findings], name
        assert reports[name].exhausted or reports[name].trials == reports[name].trials_max
    for name in bugs:
        found = planted_finding(name, reports[name])
        assert len(found.story) == (4 if mode == "surround" else len(found.faults))
        assert found.faults
        assert verify(Path(found.bundle)).require().result.verdict != "passed"
        if mode == "lab":
            await assert_lab_file_is_minimal(found)
    if mode == "track":
        assert len(reports["AcksBeforeJournalling"].counterexample.faults) == 2
