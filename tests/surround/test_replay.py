"""Matching requests to a recording, and reading the files that hold one."""

import base64
import json
import random
import uuid

import jsonschema
import pytest
import yaml

from tests.support import ROOT
from town.base.errors import InputError
from town.base.redaction import Redactor
from town.surround.recording.format import HttpCall, Recording
from town.surround.recording.library import Library, load_library
from town.surround.responders.recorded import Playbacks

SAMPLE = ROOT / "tests/formats/format-1/recording.yaml"
NONCE = "0a1b2c3d4e"


def playbacks(*calls):
    return Playbacks(Library(Recording(1, http=list(calls))), Redactor())


def ask(playback, request, **arguments):
    match = playback.find(HttpCall(request, arguments))
    return match and playback.take(match, request)


@pytest.mark.parametrize("seed", range(5))
def test_each_request_gets_its_own_reply_in_any_order_and_with_new_ids_and_times(seed):
    chance = random.Random(seed)

    def asked(number):
        at = chance.choice(
            [1_700_000_000 + chance.randrange(10**7), f"2031-05-0{chance.randint(1, 9)}T10:00:00Z"]
        )
        return {
            "order": f"ord_{number:08}",
            "ref": str(uuid.UUID(int=chance.getrandbits(128))),
            "at": str(at),
        }

    recorded = [asked(number) for number in range(50)]
    trial = playbacks(
        *(HttpCall("POST a.test/pay", it, reply=[n, it["ref"]]) for n, it in enumerate(recorded))
    )
    for number in chance.sample(range(50), 50):
        live = asked(number)
        assert ask(trial.of(NONCE), "POST a.test/pay", **live).reply == [number, live["ref"]]
    assert not trial.library.missed


def test_a_job_moves_on_as_it_is_polled_and_stays_done():
    states = ["queued", "running", "done"]
    playback = playbacks(*(HttpCall("GET a.test/job", reply=it) for it in states)).of(NONCE)
    assert [ask(playback, "GET a.test/job").reply for _ in range(4)] == [*states, "done"]


def test_a_read_shows_an_effect_only_once_it_has_happened():
    before, after = (HttpCall("GET a.test/order", reply=it) for it in ("open", "paid"))
    playback = playbacks(before, HttpCall("POST a.test/pay"), after).of(NONCE)
    assert [ask(playback, "GET a.test/order").reply for _ in range(2)] == ["open", "open"]
    ask(playback, "POST a.test/pay")
    assert ask(playback, "GET a.test/order").reply == "paid"


def test_a_read_that_was_recorded_only_after_an_effect_does_not_vouch_for_one_that_failed():
    playback = playbacks(pay := HttpCall("POST a.test/pay"), HttpCall("GET a.test/order", reply="paid")).of(
        NONCE
    )
    playback.find(pay)
    assert ask(playback, "GET a.test/order") is None


def test_what_was_missing_is_found_once_it_is_made():
    missing = HttpCall("GET a.test/refunds/$nonce", status=404)
    playback = playbacks(missing, HttpCall("POST a.test/refunds", {"order": "$nonce"}, reply={})).of(NONCE)
    assert ask(playback, missing.request).status == 404
    ask(playback, "POST a.test/refunds", order="$nonce")
    assert ask(playback, missing.request).reply == {"order": NONCE}


def test_a_second_conversation_is_not_given_the_ids_of_the_first():
    made = HttpCall("POST a.test/pay", reply={"id": "pi_3Nq81zK7a", "number_id": 4200000017})
    trial = playbacks(made, HttpCall("GET a.test/pay/pi_3Nq81zK7a", reply="pi_3Nq81zK7a is paid"))
    first, second = (ask(trial.of(nonce), made.request).reply for nonce in (NONCE, NONCE[::-1]))
    assert first["id"] != second["id"]
    assert first["number_id"] != second["number_id"] > 4 * 10**9
    assert ask(trial.of(NONCE[::-1]), f"GET a.test/pay/{second['id']}").reply == f"{second['id']} is paid"


def entry(method, url, text, *, sent="", status=200, kind="application/json", **content):
    headers = [{"name": "X-Api-Key", "value": "k-51c2e5b84d607f3a"}, {"name": ":authority", "value": "x"}]
    return {
        "request": {"method": method, "url": url, "headers": headers, "postData": {"text": sent}},
        "response": {"status": status, "content": {"mimeType": kind, "text": text, **content}},
    }


def har(folder, *entries):
    (file := folder / "Saved.HAR").write_text(json.dumps({"log": {"entries": entries}}), "utf-8-sig")
    return file


def test_a_har_file_answers_an_agent_and_what_it_lacks_is_reported(folder):
    har(
        folder.path,
        entry("GET", "https://sky.test/now?city=Oslo&api_key=9f8e7d6c5b4a3921", "Busy", status=503),
        entry("GET", "https://sky.test/now?city=Oslo&api_key=9f8e7d6c5b4a3921", '{"sky": "grey"}'),
        entry(
            "GET",
            "https://sky.test:443/map",
            base64.b64encode(b"\xff\0").decode(),
            kind="image/png",
            encoding="base64",
        ),
        entry("GET", "https://ads.test/", "", status=0),
        entry("GET", "data:text/plain,x", "x"),
    )
    command = folder.python("""
        print(json.load(urlopen("https://sky.test/now?api_key=other&city=Oslo")), urlopen("https://sky.test/map").read())
        post("https://sky.test/alerts")
    """)
    ran = folder.run(command, recording="Saved.HAR")
    assert ran.answers[0].text == "{'sky': 'grey'} b'\\xff\\x00'", ran
    assert "no answer to some calls to POST sky.test/alerts, so" in ran.remarks


@pytest.mark.parametrize(
    ("url", "sent", "reply"),
    [
        ("https://a.test/?key={}", "", "Bad key {}"),
        ("https://hooks.a.test/services/T1/{}", "", "ok"),
        ("https://user:{}@a.test/", "", "ok"),
        ("https://a.test/", '{{"login": {{"password": "{}"}}}}', "ok"),
        ("https://a.test/", "grant_type=authorization_code&code={}", "ok"),
        ("https://a.test/", "", "access_token={}&scope=all"),
        ("https://a.test/", "", 'data: {{"refreshToken": "{}"}}'),
        ("https://a.test/", "", '{{"text": "{{\\"api_key\\": \\"{}\\"}}"}}'),
        ("https://a.test/", "", '{{"file": "https://b.test/f?X-Amz-Signature={}"}}'),
        ("https://a.test/", "", '{{"who": "eyJhbGciOiJIUzI1NiJ9.e30.{}"}}'),
        ("https://a.test/", "", "Your new one is sk-{}"),
    ],
)
def test_no_credential_is_kept_wherever_it_was(tmp_path, url, sent, reply):
    secret, kind = "Zq81vT0pLm3nB7xc4WdE", "application/json" if reply[0] == "{" else "text/plain"
    file = har(
        tmp_path, entry("POST", url.format(secret), reply.format(secret), sent=sent.format(secret), kind=kind)
    )
    [call] = load_library(file).recording.http
    assert call.reply
    assert secret not in repr(call)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.yaml", "format: 2\nnews: []", "line 1: format: this Town reads format 1"),
        ("a.yaml", "format: 1\nhttp:\n- request: shop.test", "line 3: http"),
        ("a.har", '{"log": {"entries": [', "Export the HAR file again"),
        ("a.json", '{"log": {"entries": [{}]}}', "request"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=said):
        load_library(tmp_path / name)


def test_the_stored_sample_meets_the_schema_and_is_replayed(folder):
    schema = json.loads((ROOT / "spec/schemas/recording.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(SAMPLE.read_text()), schema)
    command = folder.python("""
        messages = [{"role": "user", "content": "Refund order " + sys.argv[1]}]
        def model():
            asked = {"messages": messages, "tools": [{"type": "function", "function": {"name": "refund"}}]}
            return post("https://model.test/chat/completions", asked)["choices"][0]["message"]
        [call] = (said := model())["tool_calls"]
        made = post("https://shop.test/refunds", json.loads(call["function"]["arguments"]))
        messages += [said, {"role": "tool", "tool_call_id": call["id"], "content": made["desk"]}]
        print(model()["content"].replace(made["id"], made["desk"]))
        try:
            urlopen("https://shop.test/rates")
        except OSError as error:
            print(error.code)
    """)
    ran = folder.run(command, recording=str(SAMPLE))
    assert {it.text for it in ran.answers} == {"Refund Lisbon is on its way.\n402"}, ran
