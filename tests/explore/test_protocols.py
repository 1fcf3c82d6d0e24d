"""Deep bugs in five protocols: each has a witness, and the search finds them with no hint."""

import pytest

from tests.explore.protocols import PROTOCOLS, WITNESSES, spec_of
from tests.explore.searching import explore
from town import lab


@pytest.mark.parametrize("name", WITNESSES)
async def test_a_witness_breaks_its_bug_and_not_the_sound_protocol(name):
    setup = lab.load(WITNESSES[name])
    assert (await lab.play(setup)).verdict == "failed"
    assert (await lab.play(setup.but(faults=[]))).verdict == "passed"
    assert (await lab.play(setup.but({"bug": "none"}))).violations() == []


def test_every_planted_bug_has_a_witness():
    for protocol in PROTOCOLS:
        roles = lab.load(spec_of(protocol).target).roles.values()
        bugs = {bug for role in roles for bug in role.Config.__annotations__["bug"].__args__} - {"none"}
        assert {f"{protocol}-{bug}" for bug in bugs} <= WITNESSES.keys()


async def test_the_search_finds_rafts_figure_8_and_its_file_spares_the_sound_raft(tmp_path):
    report = await explore(spec_of("raft-figure_8"), tmp_path, seed=1, jobs=1, first_only=True)
    found = report.counterexample
    assert found.stage == "commits_last"
    assert len(found.faults) < found.found_with
    assert (await lab.play(lab.load(found.file).but({"bug": "none"}))).violations(faults_stopped=False) == []


@pytest.mark.corpus
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_nine_bugs_in_ten_are_found(seed, tmp_path):
    reports = {name: await explore(spec_of(name), tmp_path, seed=seed, first_only=True) for name in WITNESSES}
    missed = [name for name, report in reports.items() if report.counterexample is None]
    assert len(missed) <= 0.1 * len(WITNESSES), missed


@pytest.mark.corpus
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", PROTOCOLS)
async def test_no_sound_protocol_is_blamed(name, seed, tmp_path):
    report = await explore(spec_of(name), tmp_path, seed=seed, first_only=True)
    assert (report.trials, report.findings, report.errors, report.unconfirmed) == (1000, [], [], [])
