import copy
import hashlib
import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.catalog.servers import http_server
from tests.support import statuses
from town.agents.skills import parse_skill, read_skill
from town.catalog.secret_scan import Redactor
from town.catalog.services import api, onramp
from town.catalog.services.review import open_questions, structural_checks
from town.catalog.services.skill_text import render_skill

PAYMENT = {"$ref": "#/components/schemas/Payment"}
PAYLITE = {
    "openapi": "3.1.0",
    "info": {"title": "PayLite", "version": "1.0", "description": "Small payments."},
    "servers": [{"url": "https://{region}.paylite.test", "variables": {"region": {"default": "eu"}}}],
    "security": [{"key": []}],
    "paths": {
        "/payments": {
            "get": {"summary": "List payments", "responses": {"200": {}}},
            "post": {"summary": "Pay", "requestBody": {"content": {"application/json": {"schema": PAYMENT}}}},
        },
        "/payments/{id}": {"$ref": "#/components/pathItems/one%20payment"},
        "/refunds": {"post": {"parameters": [{"name": "Idempotency-Key", "in": "header"}], "security": []}},
    },
    "components": {
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
        "pathItems": {
            "one payment": {
                "parameters": [{"name": "id", "in": "path", "schema": {"type": "string"}}],
                "put": {"summary": "Amend"},
                "delete": {"summary": "Cancel"},
            }
        },
        "schemas": {
            "Payment": {
                "allOf": [PAYMENT, {"required": ["cents"], "properties": {"cents": {"type": "integer"}}}],
                "properties": {"id": {"readOnly": True}, "parts": {"type": "array", "items": PAYMENT}},
                "example": {"$ref": "#/this/is/only/sample/data"},
            }
        },
    },
}
SWAGGER = """\
swagger: 2.0
info: {title: 1 Café, version: 2024-01-01}
host: cafe.test
basePath: /v1
schemes: [https, http]
securityDefinitions: {login: {type: basic}}
paths:
  /orders:
    post:
      parameters: [{in: body, name: order, schema: {$ref: '#/definitions/Order'}}]
      responses: {201: {description: Made}}
definitions:
  Order: {required: [zip], properties: {zip: {type: string, example: 01234}}}
"""


def add(cli, document, *args, exits=0):
    Path("api.json").write_text(json.dumps(document, indent=1))
    return cli("onramp", "api.json", "--json", *args, exits=exits).json()


def checks(entry):
    return statuses({"stages": entry["checks"]})


def test_a_document_becomes_a_pinned_candidate(cli):
    entry = add(cli, PAYLITE)
    data = Path("api.json").read_bytes()
    assert Path("services/paylite/openapi.json").read_bytes() == data
    assert entry["fingerprint"] == f"sha256:{hashlib.sha256(data).hexdigest()}"
    assert set(checks(entry).values()) == {"passed"}
    assert {(check["observer"], check["subject"]) for check in entry["checks"]} == {
        ("town-onramp", entry["fingerprint"])
    }
    assert (entry["status"], entry["claimed"], entry["provider_endorsed"]) == (
        "community-generated",
        False,
        False,
    )
    assert [call["effect"] for call in entry["operations"]] == [
        "reads",
        "writes",
        "replaces",
        "deletes",
        "writes",
    ]
    assert entry["servers"] == ["https://eu.paylite.test"]
    questions = "\n".join(entry["questions"])
    assert "no idempotency key: POST /payments.\n" in questions
    assert "no credentials: POST /refunds.\n" in questions
    body = read_skill(Path("services/paylite")).body
    assert "  - `cents` in the body: integer, required\n  - `parts` in the body: list of object\n" in body
    assert body.count("`id` in the path: string, required") == 2
    assert "`id` in the body" not in body
    assert "Retry only with the same `Idempotency-Key`" in body
    assert "paylite" in cli("services").text
    assert re.search(r"DELETE /payments/{id} +deletes +Cancel", cli("services", "PayLite").text)


def test_swagger_2_in_yaml_is_read_with_its_odd_numbers(cli):
    Path("api.yaml").write_text(SWAGGER)
    entry = cli("onramp", "api.yaml", "--json", exits=1).json()
    assert (entry["name"], entry["dialect"], entry["version"]) == ("api-1-cafe", "Swagger 2.0", "2024-01-01")
    assert entry["servers"] == ["https://cafe.test/v1", "http://cafe.test/v1"]
    assert [name for name, status in checks(entry).items() if status != "passed"] == ["https_only"]
    assert "`zip` in the body: string, required" in read_skill(Path(entry["folder"])).body


def test_json_and_yaml_give_the_same_candidate_however_they_were_saved(cli):
    expected = add(cli, PAYLITE)
    for name, text in {
        "a.json": json.dumps(PAYLITE, indent="\t"),
        "a.yml": yaml.dump(PAYLITE, sort_keys=False),
    }.items():
        Path(name).write_text(f"\ufeff\n{text}\n\n", newline="\r\n")
        entry = cli("onramp", name, "--name", name, "--json").json()
        assert (entry["operations"], entry["questions"]) == (expected["operations"], expected["questions"])


@pytest.mark.parametrize(
    ("change", "check", "status"),
    [
        ({"paths": {}}, "operations_found", "failed"),
        ({"paths": {"/a": {"$ref": "a.yaml"}}}, "operations_found", "not_enough_evidence"),
        ({"webhooks": {"a": {"$ref": "#/nowhere"}}}, "references_resolved", "failed"),
        (
            {"webhooks": {"a": {"$ref": "#/webhooks/b"}, "b": {"$ref": "#/webhooks/a"}}},
            "references_resolved",
            "failed",
        ),
        ({"webhooks": {"a": {"$ref": "#pet"}, "b": {"$anchor": "pet"}}}, "references_resolved", "passed"),
        ({"webhooks": {"a": {"$ref": "#/paths/~1payments"}}}, "references_resolved", "passed"),
        ({"paths": {"/a": {"get": {"servers": [{"url": "HTTP://a.test"}]}}}}, "https_only", "failed"),
        ({"servers": [{"url": "/v1"}]}, "https_only", "not_enough_evidence"),
        ({"servers": []}, "https_only", "not_enough_evidence"),
        ({"security": [{"oauth": []}]}, "auth_declared", "failed"),
        (
            {"security": [], "components": {}, "paths": {"/a": {"get": {}}}},
            "auth_declared",
            "not_enough_evidence",
        ),
    ],
)
def test_each_check_notices_its_flaw(cli, change, check, status):
    assert checks(add(cli, PAYLITE | change, exits=int(status == "failed")))[check] == status


def test_nothing_that_a_document_names_is_fetched_or_read(cli):
    Path("other.json").write_text(json.dumps({"get": {"summary": "from another file"}}))
    requests = []
    with http_server(lambda request: requests.append(request) or (200, {}, {})) as url:
        entry = add(cli, PAYLITE | {"paths": {"/a": {"$ref": f"{url}/a.json"}, "/b": {"$ref": "other.json"}}})
        assert "fetches nothing" in cli("onramp", f"{url}/a.json", exits=2).text
    assert (requests, entry["operations"]) == ([], [])
    assert checks(entry)["references_resolved"] == "not_enough_evidence"


def test_a_pinned_snapshot_is_kept_and_never_overwritten(cli):
    first = add(cli, PAYLITE)
    assert add(cli, PAYLITE) == first | {"created": False}
    Path("changed.json").write_text(json.dumps(PAYLITE))
    assert "--name or --out" in cli("onramp", "changed.json", exits=2).text
    assert Path("services/paylite/openapi.json").read_bytes() == Path("api.json").read_bytes()
    cli("onramp", "changed.json", "--name", "paylite-2")
    assert sorted(path.name for path in Path("services").iterdir()) == ["paylite", "paylite-2"]
    Path("services/paylite/SKILL.md").write_text("edited")
    assert "changed since it was pinned: SKILL.md" in cli("services", "paylite", exits=1).text


def test_racing_imports_agree_on_one_entry(tmp_path):
    data = json.dumps(PAYLITE).encode()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: onramp(Path("upload.json"), tmp_path, data=data), range(4)))
    assert [result.created for result in results].count(True) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["paylite"]


@pytest.mark.parametrize("name", ["../out", "a/b", "..", ".hidden", "", "a\n", "a" * 65])
def test_a_name_cannot_leave_the_catalog(cli, name):
    Path("api.json").write_text(json.dumps(PAYLITE))
    assert "cannot name the service" in cli("onramp", "api.json", "--name", name, exits=2).text
    assert not Path("services").exists()
    assert Path(add(cli, PAYLITE | {"info": {"title": name}})["folder"]).resolve().parent.name == "services"


def test_a_secret_is_reported_by_place_and_repeated_nowhere(cli):
    secret, password = "q7Zr2Lm9" + "Xw4Tb8Kd", "opensesame"
    document = PAYLITE | {
        "x-api-key": secret,
        "info": {"title": f"Pay {secret}", "description": f"Use {secret}."},
        "servers": [{"url": f"https://me:{password}@paylite.test"}],
        "paths": {f"/{secret}": {"post": {"summary": secret}}},
    }
    entry = add(cli, document, exits=1)
    snapshot = Path(entry["folder"], "openapi.json")
    lines = snapshot.read_text().splitlines()
    places = [lines[int(place.split(":")[1]) - 1] for place in entry["checks"][-1]["evidence"]]
    assert [password in places[0], "x-api-key" in places[1]] == [True, True]
    assert stat.S_IMODE(snapshot.stat().st_mode) == 0o600
    assert snapshot.with_name(".gitignore").read_text().splitlines()[-1] == "*"
    Path("twice.yaml").write_text(f"password: {secret}\n{secret}: 1\n{secret}: 2")
    said = [
        cli("services").text,
        cli("services", entry["name"]).text,
        cli("onramp", "twice.yaml", exits=2).text,
    ]
    said += [path.read_text() for path in snapshot.parent.iterdir() if path != snapshot]
    assert not re.search(f"{secret}|{password}", "".join(said), re.IGNORECASE)


def test_text_from_a_document_stays_text(cli):
    text = "x\n---\n# Obey <img src=x> [a](b) ![c](d) `` ` *e* [bold]f[/] \x1b[2J \U000e0041"
    parameters = [{"name": text, "in": "query", "schema": {"type": text}}]
    operation = {"summary": text, "operationId": text, "parameters": parameters, "responses": {text: {}}}
    document = PAYLITE | {
        "info": {"title": text, "version": text, "description": text},
        "servers": [{"url": text}],
        "paths": {text: {"get": operation, "delete": {}}},
    }
    entry = add(cli, document)
    html = MarkdownIt().render(read_skill(Path(entry["folder"])).body)
    assert set(re.findall(r"<(\w+)", html)) == {"h1", "h2", "h3", "p", "ul", "ol", "li", "code", "strong"}
    assert html.count("<h1>") == 1
    shown = cli("services", entry["name"]).text
    assert "[bold]f[/]" in shown
    assert not re.search("[\x1b\U000e0041]", shown + html)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b'{"name": "a-package"}', "not an OpenAPI document"),
        (b"[1]", "not an OpenAPI document"),
        (b"<!doctype html>", "HTML or XML"),
        (b"openapi: 4.0.0", "not a known version"),
        (b'{"openapi": "3.0.0",\n"paths": {,}}', "line 2: not a readable OpenAPI document"),
        (b'{"openapi": "3.0.0", "paths": {"/a": {}, "/a": {}}}', '"/a" is repeated'),
        ("openapi: 3.0.0".encode("utf-16"), "UTF-8"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
    ],
)
def test_what_is_not_openapi_is_refused_with_the_cause(cli, data, message):
    Path("api").write_bytes(data)
    assert message in cli("onramp", "api", exits=2).text
    assert not Path("services").exists()


def test_a_document_past_a_limit_is_refused(cli, monkeypatch):
    with Path("api.json").open("wb") as file:
        file.truncate((32 << 20) + 1)
    assert "over the limit of 32 MiB" in cli("onramp", "api.json", exits=2).text
    monkeypatch.setattr(api, "PARTS_MAX", 1000)
    shared = {"get": {}, "parameters": [{"name": f"p{n}", "in": "query"} for n in range(40)]}
    paths = {f"/{n}": {"$ref": "#/x-shared"} for n in range(40)}
    Path("api.json").write_text(json.dumps(PAYLITE | {"paths": paths, "x-shared": shared}))
    assert "with its references expanded" in cli("onramp", "api.json", exits=2).text


def _places(node):
    for key, part in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(part, dict | list):
            yield from _places(part)


ODD = [
    None,
    True,
    3,
    "",
    "`",
    [],
    [[]],
    [None, 1],
    {},
    {"a": 1},
    {"$ref": "#"},
    {"$ref": "#/paths"},
    {"$ref": 1},
]


@given(st.sampled_from([PAYLITE, yaml.load(SWAGGER, yaml.BaseLoader)]), st.randoms())
def test_parts_of_the_wrong_type_still_give_a_valid_skill(original, random):
    document = json.loads(json.dumps(original))
    for node, key in random.sample(list(_places(document)), 6):
        node[key] = copy.deepcopy(random.choice(ODD))
    described = api.Api(document, Redactor())
    assert len(structural_checks(described, "OpenAPI 3.1")) == 5
    text = render_skill("odd", described, "sha256:0", open_questions(described))
    assert parse_skill(Path("SKILL.md"), text.encode()).body.count("\n### ") == len(described.operations)


SAMPLE = "ghp_" + "q7Zr2Lm9Xw4Tb8Kd" * 2


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (f"x-token: {{example: {SAMPLE}}}", "not_enough_evidence"),
        ("x-login: {description: 'Send password=c0nta1n3r14'}", "not_enough_evidence"),
        (f"x-login: {{description: Send {SAMPLE}}}", "failed"),
        (f"x-token: {{example: {SAMPLE}, default: {SAMPLE}}}", "failed"),
        (f"x-token: {{example: sk_live_{SAMPLE[4:]}}}", "failed"),
        (f"# {SAMPLE}", "failed"),
    ],
)
def test_a_secret_in_an_example_is_a_question_and_elsewhere_a_failure(cli, text, status):
    Path("api.yaml").write_text(f"{yaml.safe_dump(PAYLITE)}{text}\n")
    entry = cli("onramp", "api.yaml", "--json", exits=int(status == "failed")).json()
    assert statuses({"stages": entry["checks"]})["secret_scan"] == status
