import copy
import json

import jsonschema
import msgspec
import pytest

from protocol.signing import Signer
from protocol.transcripts import (
    Facts,
    Policy,
    TranscriptError,
    TranscriptRefused,
    estimate_savings,
    public_key_text,
    read_transcript,
    sign_fact,
    verify,
)
from protocol.transcripts.holdings import LINES_MAX
from tests.support import ROOT

ANN, BOB, CAT = (Signer(bytes([n]) * 32) for n in range(3))
EMPTY = {"exhibits": {}, "stipulations": {}, "lines": []}


def exported(facts):
    return json.loads(msgspec.json.encode(facts.export()))


def document(signer=ANN, revenue=1080):
    """An exhibit, a stipulation, and one of each that share a name."""
    facts = Facts()
    found = [("exhibit", "acme", {"revenue": revenue, "conf": 8}), ("exhibit", "both", 1)]
    found += [("stipulation", name, {"data": 0.08, "conf": 7}) for name in ("rate", "both")]
    facts.add([sign_fact(signer, *each, 1e9) for each in found], ["first", "again", "again"])
    return exported(facts)


def take(facts, value, policy=None):
    admission = facts.admit(read_transcript(json.dumps(value).encode()), policy)
    facts.add(admission.facts, admission.lines)
    return admission


def statuses(value, policy=None):
    return {name: finding.status for name, finding in verify(read_transcript(value), policy).items()}


def named(*signers, quorum=1):
    return Policy(signers=frozenset(map(public_key_text, signers)), quorum=quorum)


def test_export_fits_the_schema_and_a_relay_changes_nothing():
    schema, pool, relay = json.loads((ROOT / "spec/transcript.schema.json").read_text()), Facts(), Facts()
    assert exported(pool) == EMPTY | {"atp_version": "0.1.0"}
    take(pool, document())
    assert exported(pool) == document()
    take(pool, document(BOB))
    jsonschema.validate(exported(pool), schema)
    take(relay, exported(pool))
    assert relay == pool
    assert verify(relay.export())["acme"].signer_pubkey == public_key_text(ANN)


def rename(value):
    value["exhibits"]["other"] = value["exhibits"].pop("acme")


def respell_key(value):
    value["signatures"]["acme"]["signer_pubkey"] += "\n"


@pytest.mark.parametrize(
    "tamper",
    [
        lambda value: value["exhibits"]["acme"].update(revenue=1081),
        lambda value: value["exhibits"].update(both=True),
        lambda value: value["stipulations"]["rate"].update(conf="x"),
        lambda value: value["stipulations"]["both"].update(data=0.09),
        lambda value: value["exhibits"].update(rate=value["stipulations"].pop("rate")),
        lambda value: value["exhibits"].pop("both"),
        lambda value: value["signatures"]["acme"].update(signed_at=1e9 + 1),
        lambda value: value["signatures"]["acme"].update(signer_pubkey=public_key_text(BOB)),
        lambda value: value["signatures"]["acme"].update(signature="é"),
        lambda value: value["signatures"].update(acme=value["signatures"]["rate"]),
        lambda value: value.update(cosignatures={"exhibit": {"acme": [value["signatures"]["rate"]]}}),
        rename,
        respell_key,
    ],
)
def test_tampered_fact_refuses_the_whole_transcript_and_changes_nothing(tamper):
    value, facts = document(), Facts()
    take(facts, EMPTY | {"exhibits": {"mine": 1}})
    before = copy.deepcopy(facts)
    tamper(value)
    assert "invalid" in statuses(value).values()
    with pytest.raises(TranscriptRefused, match="nothing was taken"):
        take(facts, value)
    assert facts == before


def test_signature_survives_a_client_that_respells_numbers_and_reorders_keys():
    value = json.loads(json.dumps(document(revenue=5.0), sort_keys=True).replace("5.0", "5"))
    assert set(statuses(value).values()) == {"ok"}


def test_unsigned_and_foreign_facts_are_reported_and_refused_only_by_policy():
    value = document()
    del value["signatures"]["acme"], value["signatures"]["rate"]["canon"]
    assert statuses(value) == {"acme": "unsigned", "rate": "unverifiable", "both": "ok"}
    admission = take(Facts(), value)
    assert (len(admission.facts), admission.unsigned, admission.unverifiable) == (4, ["acme"], ["rate"])
    for policy in (Policy(require_signed=True), named(ANN)):
        with pytest.raises(TranscriptRefused) as caught:
            take(Facts(), value, policy)
        assert caught.value.findings.keys() == {"acme", "rate"}


def test_quorum_counts_named_signers_who_found_the_same_value_once_each():
    pool, two_of_three = Facts(), named(ANN, BOB, CAT, quorum=2)
    for value in (document(), document(), document(Signer.generate())):
        take(pool, value)
    padded = exported(pool)
    padded["cosignatures"]["exhibit"]["acme"].append(padded["signatures"]["acme"])
    assert set(statuses(padded, two_of_three).values()) == {"untrusted"}
    assert take(pool, document(BOB, revenue=1)).conflicts == ["acme"]
    assert statuses(exported(pool), two_of_three) == {"acme": "untrusted", "rate": "ok", "both": "ok"}
    take(pool, document(CAT))
    assert len(take(Facts(), exported(pool), two_of_three).facts) == 4


@pytest.mark.parametrize("policy", [{"quorum": 2}, {"signers": []}, {"signers": ["ann"]}, {"quorum": 0}])
def test_policy_that_could_not_mean_what_it_says_is_refused(policy):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(policy, Policy)


def test_first_writer_wins_and_merging_twice_adds_nothing():
    facts = Facts()
    take(facts, document())
    again = take(facts, document(revenue=1))
    assert (again.facts, again.lines, again.conflicts) == ([], [], ["acme"])
    assert exported(facts) == document()


def test_only_the_newest_lines_are_kept():
    facts = Facts()
    take(facts, document())
    take(facts, EMPTY | {"lines": list(map(str, range(LINES_MAX + 5)))})
    assert (len(facts.lines), facts.lines[0]) == (LINES_MAX, "5")


@pytest.mark.parametrize("extra", [{}, {"atp_version": "0.9.1", "later_field": [1]}])
def test_any_version_with_major_zero_is_read(extra):
    text = "\ufeff" + json.dumps(EMPTY | extra, indent=1).replace("\n", "\r\n")
    assert read_transcript(text.encode()).atp_version == extra.get("atp_version", "0.0.0")


def with_exhibit(text):
    return b'{"stipulations": {}, "lines": [], "exhibits": {"a": %b}}' % text


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"atp_version": "1.0.0", "facts": []}, "major version"),
        (EMPTY | {"atp_version": "0.1"}, "three numbers"),
        ({"exhibits": {}, "lines": []}, "stipulations"),
        (EMPTY | {"stipulations": {"s": {"data": 1, "conf": True}}}, "conf"),
        (EMPTY | {"stipulations": {"s": {"conf": 1}}}, "data"),
        (EMPTY | {"signatures": {"a": {"alg": "rsa"}}}, "alg"),
        (EMPTY | {"exhibits": {"a": float("nan")}}, "NaN, infinity"),
        (with_exhibit(b"NaN"), "NaN, infinity"),
        (with_exhibit(b"1e999"), "NaN, infinity"),
        (with_exhibit(b'{"n": 1, "n": 2}'), "repeats the key 'n'"),
        (with_exhibit(b'"\\ud800"'), "Unicode"),
        (with_exhibit(b"[" * 102 + b"]" * 102), "nested"),
        (with_exhibit(b"[" * 100_000), "nested"),
        (b"[]", "JSON object"),
        (b"", "cannot be read"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_malformed_transcript_is_refused_with_its_cause(given, cause):
    with pytest.raises(TranscriptError, match=cause):
        read_transcript(given)


def test_savings_follow_their_stated_method():
    savings = estimate_savings(read_transcript(EMPTY | {"exhibits": {"acme": {"n": 1}}}))
    atl, prose = 'X acme = {"n":1}\n', "I looked up acme and found a record whose n is 1.\n"
    assert (savings.atl_tokens, savings.prose_tokens) == (-(-len(atl) // 4), -(-len(prose) // 4))
    assert (savings.saved_tokens, savings.estimate) == (8, True)
    assert estimate_savings(read_transcript(EMPTY)).saved_percent == 0
