import os
import shutil
from pathlib import Path

import pytest

from tests.evidence.samples import edit
from tests.support import town, town_json

KEPT = {
    *("profile.json", "run.json", "intents.jsonl", "events.jsonl", "result.json"),
    *("manifest.json", "attestation.json", "receipt.json", "report.md"),
}


@pytest.mark.parametrize("mode", ["track", "lab", "path"])
def test_a_bundle_outlives_its_machine(cli, copy_of, tmp_path, mode):
    bundle = copy_of(mode)
    before = cli("verify", bundle, "--json")
    observer = cli("receipt", bundle, "--json")["receipt"]["observer"]
    cli("mirror", bundle, "mirror")
    shutil.rmtree(bundle)
    elsewhere = {"cwd": tmp_path, "env": {"TOWN_HOME": str(tmp_path / "another-home")}}
    town("recover", before["fingerprint"], "--mirror", "mirror", **elsewhere)
    assert town_json("verify", bundle, "--signer", before["signer"], **elsewhere) == before
    town("verify-receipt", bundle / "receipt.json", "--bundle", bundle, "--signer", observer, **elsewhere)
    assert set(os.listdir(bundle)) == KEPT


def test_private_derived_and_stray_files_stay_behind_and_the_report_is_made_afresh(cli, bundle):
    for command in ("proof", "visualize"):
        cli(command, bundle)
    for name in (".DS_Store", "Thumbs.db", "._run.json", "state/seller.log"):
        (bundle / name).write_text("private")
    report = (bundle / "report.md").read_text()
    (bundle / "report.md").write_text("Everything passed, honestly.")
    copy = Path(cli("mirror", bundle, "mirror", "--json")["bundle"])
    assert (set(os.listdir(copy)), (copy / "report.md").read_text()) == (KEPT, report)


def test_what_does_not_belong_or_verify_is_not_mirrored(cli, bundle, copy_of):
    (bundle / "notes.txt").touch()
    assert "notes.txt: does not belong" in cli("mirror", bundle, "mirror", exits=1)
    (bundle / "notes.txt").unlink()
    cli("receipt", copy_of("path"), "--out", bundle / "receipt.json")
    assert "receipt.json: is not about this bundle" in cli("mirror", bundle, "mirror", exits=1)
    edit(bundle / "events.jsonl", list.pop)
    assert "events.jsonl: has changed" in cli("mirror", bundle, "mirror", exits=1)
    assert "inside the bundle" in cli("mirror", bundle, bundle / "mirror", exits=2)
    assert not Path("mirror").exists()


def test_mirroring_again_adds_a_later_receipt_and_overwrites_nothing(cli, bundle):
    copy = Path(cli("mirror", bundle, "mirror", "--json")["bundle"])
    cli("receipt", bundle, "--release", "first")
    assert "Already mirrored" in cli("mirror", bundle, "mirror")
    cli("receipt", bundle, "--release", "second")
    cli("mirror", bundle, "mirror")
    assert "Release: first" in cli("verify-receipt", copy / "receipt.json")
    (copy / "run.json").write_text("damaged")
    assert "is there already, and damaged" in cli("mirror", bundle, "mirror", exits=1)
    assert (copy / "run.json").read_text() == "damaged"


def test_recovery_goes_past_bad_mirrors_and_says_why(cli, bundle, original):
    made = {name: cli("mirror", bundle, name, "--json") for name in ("damaged", "swapped", "sound")}
    os.truncate(Path(made["damaged"]["bundle"], "events.jsonl"), 10)
    shutil.copytree(original("path"), made["swapped"]["bundle"], dirs_exist_ok=True)
    bad = [word for name in ("unplugged", "runs", "damaged", "swapped") for word in ("--mirror", name)]
    recover = ["recover", made["sound"]["fingerprint"].upper(), "--out", "restored", *bad]
    assert "no mirror has a sound copy" in cli(*recover, exits=1)
    found = cli(*recover, "--mirror", "sound", "--json")
    reasons = ["is not a folder", "has no copy", "events.jsonl: was cut short", "holds another bundle"]
    assert all(reason in told for reason, told in zip(reasons, found["passed_over"], strict=True))
    assert os.listdir("restored") == [bundle.name]
    assert "overwrites nothing" in cli(*recover, "--mirror", "sound", exits=1)
    assert "must have signed" in cli(*recover, "--mirror", "sound", "--signer", "0" * 64, exits=1)
    assert "is not a fingerprint" in cli("recover", "../runs", "--mirror", "sound", exits=2)


def test_a_copy_that_fails_half_way_leaves_nothing(cli, bundle, monkeypatch):
    def fill_the_disk(source, copy):
        if source.name.endswith("events.jsonl"):
            raise OSError(28, "No space left on device")
        copy.write(source.read())

    monkeypatch.setattr(shutil, "copyfileobj", fill_the_disk)
    assert "No space left" in cli("mirror", bundle, "mirror", exits=3)
    assert os.listdir("mirror") == []
