import json
import time
from xml.etree import ElementTree

import pytest

from protocol.signing import Signer
from tests.evidence.samples import URL_SECRETS, as_nanda_town, edit, reseal

DAY_S = 86_400


def test_a_receipt_states_the_run_and_checks_without_it(cli, copy_of):
    bundle = copy_of("path")
    made = cli("receipt", bundle, "--release", "v1.2", "--limitation", "Staging only.", "--json")["receipt"]
    manifest = json.loads((bundle / "manifest.json").read_text())
    assert made["digests"] == {"bundle": manifest["bundle_fingerprint"], **manifest["files"]}
    assert (made["claim"]["verdict"], made["release"]) == ("failed", "v1.2")
    assert made["coverage"]["failed"] == ["semantic_result"]
    assert "descriptor_consistency" in made["coverage"]["not_tested"]
    assert made["window"]["start"] <= made["window"]["end"] <= made["issued_at"]
    assert made["limitations"][-1] == "Staging only."
    assert any("attests the run" in limitation for limitation in made["limitations"])  # Another home ran it.
    assert "SIGNATURE VALID" in cli("verify-receipt", bundle / "receipt.json", "--signer", "operator")
    assert cli("verify-receipt", bundle / "receipt.json", "--bundle", bundle, "--json")["replayed"]


def test_credentials_in_any_url_are_withheld(cli, copy_of):
    bundle = copy_of("path")
    url = "https://me:{}@agents.test/a?token={}".format(*URL_SECRETS)
    edit(bundle / "run.json", lambda it: it["config"].update(subject=url, notes=[f"See {url}"]))
    printed = cli("receipt", reseal(bundle), "--release", url, "--limitation", f"Tested at {url}")
    written = (bundle / "receipt.json").read_text()
    assert "https://[redacted]@agents.test/a?token=[redacted]" in written
    assert not [secret for secret in URL_SECRETS if secret in printed + written]


def test_an_edited_or_misnamed_receipt_is_refused(cli, bundle):
    cli("receipt", bundle)
    edit(receipt := bundle / "receipt.json", lambda it: it["payload"]["limitations"].clear())
    assert "signature does not match" in cli("verify-receipt", receipt, exits=1)
    forger = Signer.generate()
    edit(
        receipt,
        lambda it: it.update(signature=forger.sign(it["payload"]), controller_public=forger.public_hex),
    )
    assert f"but {forger.agent_id} signed it" in cli("verify-receipt", receipt, exits=1)
    assert (
        "is no receipt"
        in cli("verify-receipt", bundle / "attestation.json", "--json", exits=1)["problems"][0]
    )


@pytest.mark.parametrize(
    ("part", "lie"),
    [
        ("claim", {"verdict": "passed"}),
        ("coverage", {"not_tested": []}),
        ("window", {"end": 4e9}),
        ("digests", {"events.jsonl": "sha256:0"}),
    ],
)
def test_a_well_signed_lie_is_caught_by_its_bundle(cli, copy_of, part, lie):
    def sign_the_lie(signed):
        signed["payload"][part] |= lie
        signed["payload"]["observer"] = liar.agent_id
        signed.update(signature=liar.sign(signed["payload"]), controller_public=liar.public_hex)

    bundle, liar = copy_of("path"), Signer.generate()
    cli("receipt", bundle)
    edit(receipt := bundle / "receipt.json", sign_the_lie)
    cli("verify-receipt", receipt)
    assert f"differ in their {part}" in cli("verify-receipt", receipt, "--bundle", bundle, exits=1)
    assert "must have signed" in cli("verify-receipt", receipt, "--signer", "operator", exits=1)


def test_a_receipt_as_mail_clients_save_it_still_verifies(cli, bundle):
    cli("receipt", bundle)
    text = (bundle / "receipt.json").read_text().replace("\n", "\r\n")
    (bundle / "receipt.json").write_bytes(text.encode("utf-8-sig"))
    assert "SIGNATURE VALID" in cli("verify-receipt", bundle / "receipt.json")


def test_a_damaged_bundle_gets_no_receipt_and_no_badge(cli, bundle):
    edit(bundle / "events.jsonl", list.pop)
    for command in ("receipt", "proof"):
        assert "events.jsonl: has changed" in cli(command, bundle, exits=1)
    assert not (bundle / "receipt.json").exists()


def test_no_output_lands_on_a_record(cli, bundle):
    for command in ("receipt", "proof", "visualize"):
        assert "inside the bundle" in cli(command, bundle, "--out", bundle / "events.jsonl", exits=2)
    cli("verify", bundle)


def test_a_label_that_is_not_utf8_is_spelled_out(cli, bundle):
    assert cli("receipt", bundle, "--release", "caf\udce9", "--json")["receipt"]["release"] == "caf\\udce9"


def test_another_observers_receipt_is_not_replaced(cli, bundle):
    cli("identity", "new", "auditor")
    cli("receipt", bundle, "--identity", "auditor")
    assert "with --out" in cli("receipt", bundle, exits=2)
    cli("receipt", bundle, "--out", "mine.json")
    cli("verify-receipt", bundle / "receipt.json", "--signer", "auditor")


def test_an_evaluator_that_town_lacks_is_a_signed_limitation_or_a_refusal(cli, copy_of):
    known, unknown = as_nanda_town(copy_of("track")), as_nanda_town(copy_of("track", "other"), "9.9.9")
    assert "evaluator replay not checked" in cli("receipt", known, "--json")["receipt"]["limitations"]
    assert "evaluator replay not checked" in cli("proof", known, exits=1)
    for check in (["verify-receipt", known / "receipt.json", *more] for more in ([], ["--bundle", known])):
        assert "NOT VERIFIED" in cli(*check, exits=1)
        assert "NOT REPLAYED (its record claims passed)" in cli(*check, "--integrity-only")
    assert 'names the evaluator "9.9.9"' in cli("receipt", unknown, exits=1)


def test_passed_fresh_complete_evidence_earns_an_expiring_badge(cli, bundle):
    proof = cli("proof", bundle, "--freshness-days", 7, "--json")
    assert proof["sentence"].startswith(
        "TOWN-TESTED: the stock agents passed all 9 stages of quote-crash-restart"
    )
    assert proof["expires_at"] == json.loads((bundle / "result.json").read_text())["evaluated_at"] + 7 * DAY_S
    assert ElementTree.parse(proof["badge"]).findtext("{*}title") == proof["sentence"]
    cli("verify-receipt", bundle / "receipt.json", "--bundle", bundle)


@pytest.mark.parametrize(("days_later", "reason"), [(31, "over 30 days ago"), (-1, "dated in the future")])
def test_freshness_goes_by_the_run_and_not_by_the_receipt(cli, bundle, monkeypatch, days_later, reason):
    now = time.time() + days_later * DAY_S
    monkeypatch.setattr(time, "time", lambda: now)
    cli("receipt", bundle)
    assert reason in cli("proof", bundle, exits=1)
    assert not (bundle / "badge.svg").exists()


def test_a_failure_or_an_untested_stage_earns_no_badge(cli, copy_of):
    assert "Not passed: the verdict is failed" in cli("proof", copy_of("path"), exits=1)
    [reason] = cli("proof", copy_of("lab"), "--json", exits=1)["problems"]
    assert reason.startswith("Not tested: privacy.")


@pytest.mark.parametrize(
    ("after", "added", "says"),
    [
        ("{", '"note": "Certified safe.",', "does not cover"),
        ('"claim": {', '"verdict": "forged",', 'repeats the key "verdict"'),
    ],
)
def test_words_added_around_the_signed_ones_are_refused(cli, bundle, after, added, says):
    cli("receipt", bundle)
    receipt = bundle / "receipt.json"
    receipt.write_text(receipt.read_text().replace(after, after + added, 1))
    assert says in cli("verify-receipt", receipt, exits=1)
