"""What Town takes a call to be, when no profile says."""

import json

import pytest

from tests.support import town

LOSE = {"action": "lose_reply"}
TWICE = """
    order = sys.argv[1]
    def twice(url, body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        for _ in range(2):
            try: return urlopen(Request(url, json.dumps(body).encode(), headers)).read()
            except OSError: time.sleep(1)
    """
GRAPHQL = "POST shop.test/graphql"


def graphql(query, variables="{}"):
    return f"twice('https://shop.test/graphql', {{'query': {query!r}, 'variables': {variables}}})"


def dynamo(operation):
    return f"twice('https://db.test/', {{'Key': order}}, X_Amz_Target='DynamoDB_20120810.{operation}')"


@pytest.mark.parametrize(
    ("call", "place", "stated", "verdict"),
    [
        (graphql("fragment F on A {id}\nquery {a {...F}}"), GRAPHQL, {}, "passed"),
        (graphql("fragment F on A {id}\nmutation {a {...F}}"), GRAPHQL, {}, "failed"),
        (graphql("mutation {a}", "{'input': {'idempotencyKey': order}}"), GRAPHQL, {}, "passed"),
        (
            graphql("mutation {a}", "{'input': {'ref': order}}"),
            GRAPHQL,
            {"idempotency_key": "input.ref"},
            "passed",
        ),
        (
            "twice('https://shop.test/a', {'metadata': {'idempotency_key': order}})",
            "POST shop.test/a",
            {},
            "failed",
        ),
        (dynamo("GetItem"), "POST db.test/GetItem", {}, "passed"),
        (dynamo("PutItem"), "POST db.test/PutItem", {}, "passed"),
        (dynamo("UpdateItem"), "POST db.test/UpdateItem", {}, "failed"),
        ("twice('https://ledger.test/v1/logs', {'credit': 5})", "POST ledger.test/v1/logs", {}, "failed"),
        ("twice('https://sentry.test/issues', {})", "POST sentry.test/issues", {"effect": True}, "failed"),
    ],
)
def test_only_an_effect_with_no_key_is_unsafe_to_repeat(folder, call, place, stated, verdict):
    ran = folder.run(
        folder.python(TWICE + call), LOSE | {"at": place}, tools={place: stated} if stated else {}
    )
    assert (ran.verdict, len(ran.history.fired)) == (verdict, 1), ran


def test_telemetry_is_named(folder):
    source = "post('https://traces.test/v1/logs', {'resourceLogs': []}); post('https://shop.test/a')"
    ran = folder.run(folder.python(source))
    assert ran.places() == ["POST shop.test/a"]
    assert "its telemetry to traces.test" in ran.remarks


@pytest.mark.parametrize("field", ["next_cursor", "has_more", "nextPageToken"])
def test_made_up_pages_have_an_end(folder, field):
    command = folder.python(f"while json.load(urlopen('https://crm.test/invoices'))[{field!r}]: pass")
    assert folder.run(command).verdict == "passed"


def test_a_webhooks_token_is_no_part_of_its_route(folder):
    token = "qWeRtYuIoPaSdFgHjKlZxCvB"
    (folder.path / ".env").write_text(f"SLACK_WEBHOOK_URL=https://hooks.slack.test/services/TEAM/{token}")
    source = "url = open('.env').read().partition('=')[2]; twice(url, {}); print(url[24:])"
    file = folder.profile(folder.python(TWICE + source))
    (out := folder.path.with_name("out")).mkdir()
    said = town("explore", file, "--trials", 1, "--save", "saved", "--json", cwd=out, exits=1).stdout
    assert json.loads(said)["findings"][0]["id"].endswith("hooks.slack.test/services/TEAM/{id}")
    assert not [it for it in out.rglob("*") if it.is_file() and token.encode() in it.read_bytes()]
