"""A user's own profile, against answers in the forms that real agents give."""

import json

import pytest

from protocol.canonical import fingerprint
from tests.evidence.samples import edit, reseal
from tests.path.support import Scripted, having, http, note, task, walk, write
from tests.support import town_json
from town.base.errors import InputError
from town.base.places import bundled
from town.evidence.verify import verify
from town.path import load_profile
from town.path.index import look_up

TOTAL = "request: quote\nexpect: {fields: {total: 10}}\n"
LETTERS = "a" * 60 + "!"


@pytest.mark.parametrize(
    ("texts", "verdict"),
    [
        (["Your quote:", '{"total": 10}', "Thanks."], "passed"),
        (['{"total": 10}', '{"total": 99}'], "failed"),
        (['{"refused": ', '{"total": 10}'], "failed"),
    ],
)
async def test_remarks_may_stand_beside_one_json_answer(tmp_path, texts, verdict):
    async with Scripted(lambda call: task(*texts)).running() as agent:
        assert (await walk(tmp_path, agent.url, write(tmp_path, TOTAL))).result.verdict == verdict


@pytest.mark.parametrize(
    ("pattern", "verdict"), [("Oslo", "passed"), ("^Done.$", "passed"), ("Rome", "failed")]
)
async def test_a_pattern_is_looked_for_in_text_and_in_data(tmp_path, pattern, verdict):
    answer = task("Done.")
    answer["artifacts"][0]["parts"].append({"kind": "data", "data": {"city": "Oslo"}})
    async with Scripted(lambda call: answer).running() as agent:
        bundle = await walk(
            tmp_path, agent.url, write(tmp_path, f"request: where\nexpect:\n  pattern: {pattern}")
        )
    assert bundle.result.verdict == verdict


async def test_polling_slows_down_for_a_rate_limit(tmp_path, own_time):
    answers = iter([task(state="working"), http(b"", 429)])
    async with Scripted(lambda call: next(answers, task('{"total": 10}'))).running() as agent:
        assert (await walk(tmp_path, agent.url, write(tmp_path, TOTAL))).result.verdict == "passed"


@pytest.mark.parametrize("expect", ["{pattern: '^(a+)+$'}", "{schema: {pattern: '^(a+)+$'}}"])
async def test_a_runaway_pattern_is_the_profiles_fault(tmp_path, monkeypatch, expect):
    monkeypatch.setattr("town.evidence.expectations._EFFORT_S", 0.05)
    async with Scripted(lambda call: task(LETTERS)).running() as agent:
        with pytest.raises(InputError, match="takes too long"):
            await walk(tmp_path, agent.url, write(tmp_path, f"request: hi\nexpect: {expect}"))


async def test_a_bundles_own_pattern_cannot_make_verify_spin(tmp_path):
    async with Scripted(lambda call: task(LETTERS)).running() as agent:
        bundle = await walk(tmp_path, agent.url, write(tmp_path, "request: hi\nexpect: {pattern: a}"))
    profile = bundle.profile | {"expect": {"pattern": "^(a+)+$"}}
    (bundle.path / "profile.json").write_text(json.dumps(profile))
    edit(bundle.path / "run.json", lambda run: run.update(profile_fingerprint=fingerprint(profile)))
    [problem] = verify(reseal(bundle.path)).problems
    assert problem.startswith("profile.json: cannot be replayed")


def test_an_edited_copy_does_not_go_by_the_bundled_name(tmp_path):
    original = bundled("path")["a2a-quote-intent@0.2"]
    copy = write(tmp_path, original.read_text().replace("max: 3990", "max: 99999"), original.name)
    assert load_profile(str(original)).value.name == "a2a-quote-intent@0.2"
    assert load_profile(str(copy)).value.name == "a2a-quote-intent@0.2 (edited)"


@pytest.mark.parametrize("letters_a_part", [3, 1000])
async def test_no_credential_is_recorded_however_short_or_cut_up(tmp_path, letters_a_part):
    in_path, said = "Zk3x9QpL2mW8vB7nR4tY", "v 2 ok: Zk3x9QpL2mW8vB7nR4tY, open-sesame, zQz and wXw"
    pieces = [said[at : at + letters_a_part] for at in range(0, len(said), letters_a_part)]
    profile = write(tmp_path, "request: hi\nexpect: {pattern: 'v \\d ok'}\nchecks: [card_address]")
    subject = Scripted(lambda call: task(*pieces), card_path=f"/{in_path}/card.json", path=f"/{in_path}/")
    async with subject.running() as agent:
        url, headers = f"{agent.url}/{in_path}/card.json?v=2&key=wXw", {"x-a": "open-sesame", "x-key": "zQz"}
        bundle = await walk(tmp_path, url, profile, headers=headers)
    assert having(bundle, "passed")[-3:] == ["semantic_result", "duplicate_request", "card_address"]
    assert note(bundle, "semantic_result").count("[redacted]") == 4
    kept = "".join(path.read_text() for path in bundle.path.iterdir())
    assert not [secret for secret in (in_path, "sesame", "zQz", "wXw") if secret in kept]


def test_profiles_lists_and_prints_those_of_every_mode():
    listed = {row["name"]: row["mode"] for row in town_json("profiles")}
    assert (listed["a2a-resilience"], listed["charge-once"]) == ("path", "surround")
    assert town_json("profiles", "a2a-quote-intent")["capability"] == "quote"


def test_a_pattern_that_yaml_took_for_a_comment_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3: expect\.pattern"):
        load_profile(str(write(tmp_path, "request: hi\nexpect:\n  pattern: #[0-9]+\n")))


def test_a_misspelled_pin_in_an_index_is_refused(tmp_path):
    index = write(tmp_path, "agents: {maya: {url: 'http://a.test', cardDigest: 'sha256:00', owner: me}}")
    with pytest.raises(InputError, match="card_digest"):
        look_up(index, "maya")
