"""The Path's commands, as users run them."""

import json
import subprocess

import pytest

from tests.path.support import write
from tests.support import TOWN, serving, statuses, town, town_json
from town.base.errors import InputError
from town.path.command import run_path


@pytest.fixture(scope="module")
def repeater():
    with serving(*TOWN, "a2a", "serve", "--port", "0", "--defect", "duplicate_fulfillment") as seller:
        yield seller.url


def test_a_quick_test_reports_the_card_and_the_answer(repeater):
    found = town_json("a2a", "test", repeater, "--message", '{"quantity": 3, "unit_price_cents": 5}')
    assert (found["ok"], found["version"], found["answer"]["total_cents"]) == (True, "1.0", 15)
    assert "a2a_card_missing" in town("a2a", "test", f"{repeater}/nobody", exits=1).stdout


def test_a_drafted_profile_runs_and_never_replaces_a_file(repeater, tmp_path):
    drafted = town_json("new", "path-profile", "--url", repeater, cwd=tmp_path)
    assert drafted["files"] == ["town-reference-seller.yaml"]
    bundle, _ = run_path(
        out=tmp_path, timeout_s=60, url=repeater, path_profile=str(tmp_path / drafted["files"][0])
    )
    assert (bundle.result.verdict, bundle.profile["request"]["quantity"]) == ("passed", 2)
    assert "exists" in town("new", "path-profile", "--url", repeater, cwd=tmp_path, exits=2).stderr


def test_a_baseline_excuses_known_failures_and_no_others(repeater, tmp_path):
    def run(baseline, url=repeater, **options):
        return run_path(out=tmp_path, timeout_s=None, url=url, baseline=baseline, **options)

    known = tmp_path / "known.yaml"
    assert run(known, update_baseline=True)[1] == 0
    bundle, code = run(known)
    assert (bundle.result.verdict, code) == ("failed", 0)
    assert bundle.run.config["notes"] == [f"Known failures, excused by {known}: duplicate_request."]
    assert run(write(tmp_path, "known_failures: [cancellation]"))[1] is None
    assert run(known, f"{repeater}/nobody", update_baseline=True)[1] is None
    assert known.read_text() == "format: 1\nknown_failures:\n  - duplicate_request\n"
    with pytest.raises(InputError, match=r"line 1.*unknown value"):
        run(write(tmp_path, "known_failures: [agent_card_retrieval]"))


def test_headers_come_from_the_environment_and_the_flag(repeater, tmp_path, monkeypatch):
    monkeypatch.setenv("TOWN_A2A_HEADERS", "X-Key: from-environment\r\n\r\n")
    bundle, _ = run_path(out=tmp_path, timeout_s=None, url=repeater, headers=("Authorization: Bearer typed",))
    assert bundle.run.config["rerun_required_inputs"] == ["the x-key header", "the authorization header"]
    assert bundle.run.config["rerun_command"] == f"town test-agent --url {repeater}"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"url": None}, "either --url or --index"),
        ({"agent_name": "maya"}, "go together"),
        ({"headers": ("Bearer hunter2",)}, "write each header"),
        ({"headers": ("X: a\r\nY: hunter2",)}, "write each header"),
        ({"headers": ("Accept-Encoding: gzip",)}, "Town sets accept-encoding"),
        ({"update_baseline": True}, "needs --baseline"),
        ({"pin_card_digest": ""}, "is empty"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(repeater, tmp_path, options, says):
    with pytest.raises(InputError, match=says) as refusal:
        run_path(out=tmp_path / "runs", timeout_s=None, **{"url": repeater} | options)
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "runs").exists()


def test_a_seller_that_a_bad_request_kills_really_exits(tmp_path):
    profile = write(tmp_path, json.dumps({"request": {"quantity": 1}, "checks": ["bad_request_survival"]}))
    argv = [*TOWN, "a2a", "serve", "--port", "0", "--defect", "dies_on_bad_request"]
    with serving(*argv, stderr=subprocess.PIPE) as seller:
        bundle, _ = run_path(out=tmp_path, timeout_s=None, url=seller.url, path_profile=str(profile))
        assert (seller.wait(60), bundle.result.verdict) == (1, "failed")
        assert "has died" in seller.stderr.read()


def test_the_whole_command_exits_by_the_verdict_or_the_baseline(repeater, tmp_path):
    command = ("test-agent", "--url", repeater, "--junit", "junit.xml")
    failed = town_json(*command, cwd=tmp_path, exits=1)
    assert statuses(failed)["duplicate_request"] == "failed"
    assert "VERIFIED" in town("verify", failed["bundle"]).stdout
    known = write(tmp_path, "known_failures: [duplicate_request]")
    assert "Known failures" in town(*command, "--baseline", known, cwd=tmp_path).stdout


def test_an_a2a_agent_plays_the_seller_on_the_track(repeater, tmp_path):
    result = town_json("run", "quote-crash-restart", "--agent", f"seller=a2a:{repeater}", cwd=tmp_path)
    assert statuses(result)["correct"] == "passed"
