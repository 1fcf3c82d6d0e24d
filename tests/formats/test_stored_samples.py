"""What users stored with a release opens in every later one. These samples are never regenerated.

Bundles are frozen in tests/evidence/golden, stores in tests/stores/formats and transcripts in spec/vectors.
The sample key was made for this test, and signs nothing else.
"""

import shutil
from pathlib import Path

import pytest

from tests.support import town, town_json
from town.agents.journal import open_journal


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")
    (folder / "home/identity/sample.key").chmod(0o600)
    monkeypatch.setenv("TOWN_HOME", str(folder / "home"))
    monkeypatch.chdir(folder)
    return folder


def test_a_key_keeps_its_identity(stored):
    assert town_json("identity", "show", "sample")["agent_id"] == "did:town:bd85263b0c39c16078098488"


def test_a_receipt_still_matches_its_bundle(stored):
    assert town_json("verify-receipt", "run/receipt.json", "--bundle", "run")["ok"] is True


def test_a_campaign_resumes_with_its_trials_kept(stored):
    before = (stored / "campaign/trials.jsonl").read_bytes()
    assert "2 of 2 trials passed" in town("campaign", "--resume", "campaign").stdout
    assert (stored / "campaign/trials.jsonl").read_bytes() == before


def test_a_pulse_history_is_reported(stored):
    assert "2/2" in town("pulse", "--report").stdout


def test_an_onboarded_service_is_listed(stored):
    assert "paylite" in town("services").stdout


def test_a_journal_remembers_its_turn(stored):
    with open_journal(stored / "journal.db") as journal:
        (response,) = journal.outcome("message:q-1").sends
    assert response.body["total_cents"] == 3990
