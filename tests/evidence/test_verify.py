import json
import os
import random
import re
import shutil
import tracemalloc

import pytest

from protocol.canonical import fingerprint
from protocol.records import Event
from protocol.signing import Signer
from tests.evidence.samples import GOLDEN, as_nanda_town, edit, reseal
from town.evidence.bundle import RECORDS, encode_record, open_bundle
from town.evidence.signatures import attest
from town.evidence.verdicts import passed
from town.evidence.verify import verify
from town.evidence.writer import open_writer
from town.modes import MODES

VERSIONS = [version for mode in MODES.values() for version in mode.evaluators]


def problem(bundle):
    [only] = verify(bundle).problems
    return only


def judge_ticks(profile, events):
    return [passed("ticked", "", events)]


@pytest.fixture
def ticks_evaluator(monkeypatch):
    monkeypatch.setitem(MODES["lab"].evaluators, "ticks-1", f"{__name__}:judge_ticks")


def write_ticks(out, count):
    with open_writer(out, "lab") as writer:
        events = [
            Event(f"ev-{n}", writer.run_id, n, "town", "tick", "x" * 99, {}) for n in range(1, count + 1)
        ]
        writer.add_events(events)
        return writer.publish(
            profile={},
            profile_name="ticks",
            created_at=0,
            participants=[],
            config={"rerun_command": ""},
            evaluator_version="ticks-1",
            stages=[passed("ticked", "", events)],
        )


@pytest.mark.parametrize("version", sorted({*VERSIONS, *(path.name for path in GOLDEN.glob("[!.]*"))}))
def test_each_evaluator_version_still_gives_its_golden_verdict(version):
    """If this fails, an evaluator's judgement changed, and it needs a new version. See samples.py."""
    found = verify(GOLDEN / version)
    assert (found.problems, found.replayed, found.bundle.result.evaluator_version) == ([], True, version)


@pytest.mark.parametrize("name", [*RECORDS, "manifest.json"])
def test_changing_any_byte_fails_and_names_the_file(bundle, name):
    data, rng = (bundle / name).read_bytes(), random.Random(name)
    with (bundle / name).open("r+b") as file:
        for place, byte in enumerate(data):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << rng.randrange(8)]), place)
            assert verify(bundle).problems[0].startswith(f"{name}: "), place
            os.pwrite(file.fileno(), bytes([byte]), place)
    assert verify(bundle).ok


@pytest.mark.parametrize("name", [*RECORDS, "manifest.json"])
def test_converted_line_ends_are_named_as_the_cause(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes().replace(b"\n", b"\r\n"))
    assert problem(bundle).startswith(f"{name}: its line ends were converted")


def test_a_truncated_or_missing_record_is_named(bundle):
    os.truncate(bundle / "events.jsonl", 150)
    assert problem(bundle).startswith("events.jsonl: was cut short")
    assert problem(reseal(bundle)).startswith("events.jsonl: line 1 cannot be read")
    (bundle / "events.jsonl").unlink()
    assert problem(bundle) == "events.jsonl: is missing."


def wrong_total(events):
    next(event for event in events if event["subject"] == "r-1")["detail"]["body"]["total_cents"] = 1


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("events.jsonl", list.reverse, "events.jsonl: line 1 has the id"),
        ("events.jsonl", lambda lines: lines.pop(5), 'events.jsonl: line 6 has the id "ev-7"'),
        ("events.jsonl", lambda lines: lines[2].update(run_id="run-2"), "line 3 belongs to another run"),
        ("events.jsonl", wrong_total, "correct comes out failed, not passed"),
        ("events.jsonl", lambda lines: [line["detail"].clear() for line in lines], "cannot be replayed"),
        ("intents.jsonl", lambda lines: lines.append(lines[0]), "intents.jsonl: line"),
        ("profile.json", lambda it: it.update(lease_seconds=9.0), "run.json: its profile fingerprint"),
        ("result.json", lambda it: it.update(verdict="failed"), "does not follow from its stages"),
        ("result.json", lambda it: it.update(run_id="run-2"), 'result.json: belongs to "run-2"'),
        ("result.json", lambda it: it.update(evaluator_version="x"), "on the evaluator version"),
        ("result.json", lambda it: it["stages"].pop(), "its stages are not the evaluator's"),
        ("result.json", lambda it: it["stages"][0].update(evidence=["ev-1"]), "rests on other events"),
        ("manifest.json", lambda it: it.update(mode="lab"), "manifest.json: says lab"),
        ("manifest.json", lambda it: it.update(format=2), "Upgrade Town"),
    ],
)
def test_hashing_an_edit_again_does_not_hide_it(bundle, name, change, message):
    edit(bundle / name, change)
    assert message in problem(reseal(bundle))


def test_the_wording_of_notes_is_not_replayed(bundle):
    edit(bundle / "result.json", lambda it: it["stages"][0].update(note="Older words."))
    assert verify(reseal(bundle)).replayed


@pytest.mark.parametrize("name", ["events.jsonl", "manifest.json", "attestation.json"])
def test_a_link_or_a_pipe_is_refused_unread(bundle, tmp_path, name):
    (bundle / name).symlink_to((bundle / name).rename(tmp_path / name))
    assert problem(bundle).startswith(f"{name}: is a symbolic link")
    (bundle / name).unlink()
    os.mkfifo(bundle / name)
    assert problem(bundle) == f"{name}: is not a regular file."


def test_a_manifest_cannot_point_outside_the_bundle(bundle):
    edit(bundle / "manifest.json", lambda it: it["files"].update({"../secret": "sha256:0"}))
    assert problem(bundle) == 'manifest.json: lists "../secret", which is not one of the five records.'


def test_no_code_that_a_bundle_names_is_run(copy_of, tmp_path, monkeypatch):
    bundle = copy_of("lab")
    (plugin := bundle / "plugin.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(bundle)
    edit(bundle / "profile.json", lambda it: it.update(plugin_files=[str(plugin)], validator="plugin"))
    profile = fingerprint(open_bundle(bundle).profile)
    edit(bundle / "run.json", lambda it: it.update(profile_fingerprint=profile))
    assert "is not what the evaluator makes" in problem(reseal(bundle))
    assert not verify(as_nanda_town(bundle, "plugin")).replayed
    assert not (tmp_path / "ran").exists()


def test_the_signer_is_shown_and_can_be_demanded(cli, bundle):
    signed = json.loads((bundle / "attestation.json").read_text())
    signer = signed["payload"]["signer"]
    assert f"Signed by {signer}" in cli("verify", bundle, "--signer", signer)
    assert cli("verify", bundle, "--signer", signed["controller_public"], "--json")["signer"] == signer
    forger = Signer.generate()
    (bundle / "attestation.json").write_bytes(encode_record(attest(open_bundle(bundle), forger)))
    assert f"attestation.json: is signed by {forger.agent_id}" in cli(
        "verify", bundle, "--signer", signer, exits=1
    )
    (bundle / "attestation.json").unlink()
    assert "Unsigned" in cli("verify", bundle)
    assert "attestation.json: is missing" in cli("verify", bundle, "--signer", signer, exits=1)


def test_a_swapped_edited_or_misnamed_attestation_is_refused(bundle, original):
    genuine = json.loads((file := bundle / "attestation.json").read_text())
    edit(file, lambda it: it["payload"].update(signed_at=0.0))
    assert "attestation.json: its signature does not match" in problem(bundle)
    forger = Signer.generate()
    file.write_text(
        json.dumps(
            genuine | {"signature": forger.sign(genuine["payload"]), "controller_public": forger.public_hex}
        )
    )
    assert f"but {forger.agent_id} signed it" in problem(bundle)
    shutil.copy(original("path") / "attestation.json", bundle)
    assert "attestation.json: was made for other records" in problem(bundle)


def test_nanda_towns_bundle_is_intact_but_not_called_verified(cli, bundle):
    edit(bundle / "events.jsonl", lambda lines: lines.pop(5))  # Its ids need only rise.
    output = cli("verify", as_nanda_town(bundle), "--integrity-only")
    assert "evaluator replay not checked" in output
    assert "VERIFIED" not in output
    edit(bundle / "events.jsonl", lambda lines: lines.append(lines[-1]))
    assert "events.jsonl: line" in problem(reseal(bundle))


def test_towns_own_bundle_cannot_dodge_the_replay_by_renaming_its_evaluator(cli, bundle):
    edit(bundle / "run.json", lambda it: it["releases"].update(evaluator="other-1"))
    for name in ("result.json", "manifest.json"):
        edit(bundle / name, lambda it: it.update(evaluator_version="other-1"))
    assert 'names the evaluator "other-1", which this Town lacks' in cli("verify", reseal(bundle), exits=1)


@pytest.mark.parametrize("evaluator", ["town-path-1", "path-0.3", "other-9"])
def test_no_command_takes_a_forged_verdict_for_good(cli, copy_of, tmp_path, evaluator):
    forged = copy_of("path")
    edit(forged / "result.json", lambda it: [stage.update(status="passed") for stage in it["stages"]])
    edit(forged / "result.json", lambda it: it.update(verdict="passed"))
    as_nanda_town(forged, evaluator)
    commands = [("verify", forged), ("report", forged), ("visualize", forged), ("mirror", forged, "mirror")]
    for command in [*commands, ("proof", forged)]:
        assert "PASSED" not in cli(*command, exits=1)
    assert not (tmp_path / "mirror").exists()
    for command in commands:
        said = cli(*command, "--integrity-only", exits=int(evaluator == "town-path-1"))
        assert not re.search("PASSED|(?<!NOT )VERIFIED", said)
    for copy in tmp_path.glob("mirror/*"):
        assert "**NOT REPLAYED (its record claims passed)" in (copy / "report.md").read_text()
        cli("recover", copy.name, "--mirror", "mirror", "--out", "back", exits=1)
        cli("recover", copy.name, "--mirror", "mirror", "--out", "back", "--integrity-only")


def test_a_folder_that_is_no_bundle_is_bad_usage(cli, bundle):
    assert "this is not a bundle" in cli("verify", bundle.parent, exits=2)


def test_a_long_run_verifies_in_little_memory_and_a_late_fault_has_its_line(tmp_path, ticks_evaluator):
    bundle = write_ticks(tmp_path, 30_000).path
    verify(bundle)  # Imports are not the run's memory.
    tracemalloc.start()
    try:
        assert verify(bundle).ok
        assert tracemalloc.get_traced_memory()[1] < (bundle / "events.jsonl").stat().st_size / 5
    finally:
        tracemalloc.stop()
    with (bundle / "events.jsonl").open("ab") as file:
        file.write(b"\n")
    assert "line 30001 cannot be read" in problem(reseal(bundle))


def test_a_broken_keystore_costs_the_signature_and_not_the_bundle(tmp_path, town_home, ticks_evaluator):
    (town_home / "identity").mkdir()
    (town_home / "identity/operator.key").write_text("")
    bundle = write_ticks(tmp_path, 1)
    assert (verify(bundle.path).ok, verify(bundle.path).signer) == (True, None)
    assert "This bundle is unsigned" in (bundle.path / "report.md").read_text()


def test_an_unpublished_bundle_leaves_nothing_and_secrets_are_withheld(tmp_path):
    with open_writer(tmp_path, "track") as writer:
        writer.redactor.add("token", 'se"cret-token')
        writer.add_events(
            [Event("ev-1", writer.run_id, 0, "town", "said", "", {"text": 'a se"cret-token b'})]
        )
        assert next(writer.events()).detail == {"text": "a [redacted] b"}
    assert list(tmp_path.iterdir()) == []
