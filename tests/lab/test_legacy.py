import pytest

from town.lab import load, simulate


@pytest.mark.parametrize(
    ("task", "verdict"),
    [
        ("teleportation", "incomplete"),
        ("peer_selection", "incomplete"),
        ("''", "incomplete"),
        ("leader_election", "passed"),
        ("secureMarketplace", "passed"),
    ],
)
def test_a_task_that_matches_no_flow_cannot_pass(tmp_path, task, verdict):
    (file := tmp_path / "old.yaml").write_text(
        f"name: old\nagents: {{roles: [{{name: wizard, count: 4}}]}}\ntask: {{type: {task}}}"
    )
    outcome = simulate(load(file))
    assert outcome.verdict == verdict
    assert any("nothing of it was tested" in it.note for it in outcome.stages) == (verdict == "incomplete")
