"""The daemon's page, in a real browser."""

import json
import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import ROOT, TOWN, missing, program, serving, town_json
from town.server.page.guests import BYTES_MAX

ADMIN = "an-admin-token-for-tests"
MARKUP = "<img src=x onerror=alert(1)>"
TASK = {"fn_name": "main", "source": "fn main():\n  D 1"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    home, facts = tmp_path_factory.mktemp("daemon"), tmp_path_factory.mktemp("facts")
    (facts / "ledger.json").write_text('{"revenue": 216}')
    env = {"TOWN_HOME": str(home), "TOWN_ADMIN_TOKEN": ADMIN}
    with serving(*TOWN, "serve", "--port", 0, "--workers", 1, "--fetch-folder", facts, env=env) as daemon:
        daemon.key = town_json("atp", "keygen", "--owner", "tests", env=env)["key"]
        yield daemon


def run(page, value, about="", **fields):
    for name, text in fields.items():
        page.fill(f"#{name}", text)
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#value")).to_have_text(value)
    expect(page.locator("#about")).to_contain_text(about)


def sign_in(page, token):
    page.fill("#token", token)
    page.get_by_role("button", name="Sign in").click()


def test_the_box_runs_tasks_and_only_a_key_reaches_the_operators_facts(page, daemon):
    page.goto(daemon.url)
    run(page, "1000", "Confidence 8")
    run(page, "Not done", "the samples are only", args='["ledger"]')
    run(page, "200", "1 fetch", key=daemon.key)
    run(page, "200", "0 fetches")
    run(page, "Not done", "key", key="atp_wrong")
    run(page, "Not done", re.compile("The API key is wrong.*curly quote"), key=f"“{daemon.key}”")
    run(page, "Not done", "JSON array", key="", args="Acme")
    echoed = f'["{MARKUP}",{2**64 + 1}]'
    run(page, echoed, source="fn main(x):\n  D x", args=f"[{echoed}]")
    run(page, "Not done", "line 2", source="fn main(x):\n  D (")


def test_the_answer_is_that_of_the_program_shown(page, daemon):
    page.goto(daemon.url)
    program = page.input_value("#source")
    expect(page.locator("#numbers")).to_have_text("1 2 3 4")
    run(page, "200", key=daemon.key, args='["ledger"]')
    run(page, "144", source=program.replace("0.08", "0.5"))
    run(page, "Not done", "main", source=program.replace("main", "mian"))
    run(page, "Not done", source="")
    run(page, "[1.0,1]", source="fn main(x, y):\n  D [x, y]", args="[1.0, 1]")
    agents = page.request.get(f"{daemon.url}/v1/agents", headers={"Authorization": f"Bearer {daemon.key}"})
    assert len(agents.json()["agents"]) <= 2  # Another test's, and the last program's.


def test_the_api_page_carries_a_run_from_its_creation_to_an_ack(page, daemon):
    page.goto(f"{daemon.url}/docs")
    page.get_by_label("Admin token").fill(ADMIN)
    for path in ("", "/{run_id}/join", "/{run_id}/messages", "/{run_id}/inbox/claim", "/{run_id}/inbox/ack"):
        entry = page.locator("details", has=page.locator(f'form[data-path="/runs{path}"][data-method=POST]'))
        entry.locator("summary").click()
        expect(entry).to_contain_text("Credential: the admin token" if not path else "Credential: ")
        entry.get_by_role("button").click()
        expect(entry.get_by_role("status")).to_contain_text(re.compile(r"^20[0-2]"), timeout=10_000)


def test_a_paused_daemon_does_not_show_as_running(page, daemon):
    page.goto(daemon.url)
    sign_in(page, ADMIN)
    expect(page.locator("#live")).to_be_visible()
    daemon.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#trouble")).to_have_text("The daemon does not answer.")
        expect(page.locator("#live")).to_have_class("stale")
    finally:
        daemon.send_signal(signal.SIGCONT)
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_guest_must_be_at_this_machine_and_brief(page, daemon):
    def status(task, **headers):
        return page.request.post(f"{daemon.url}/page/try", data=task, headers=headers).status

    assert status(TASK) == 200
    assert status(TASK, Via="1.1 proxy") == 401
    assert status(TASK, Origin="http://127.0.0.1:1") == 403
    assert status(TASK | {"args": ["x" * BYTES_MAX]}) == 413
    assert status({"fn_name": "answer_it", "kind": "constant"}) == 422  # No model writes it.
    assert status(b"{") == 422


def test_the_snippets_work_as_they_stand(page, daemon):
    page.goto(daemon.url)

    def snippet(name):
        page.get_by_role("button", name=name).click()
        return page.locator("#connect pre:visible").inner_text().replace("YOUR_KEY", daemon.key)

    def shell(script):
        env = os.environ | {"TOWN_API_KEY": daemon.key, "no_proxy": "*"}
        return subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True).stdout

    assert json.loads(shell(snippet("REST")))["value"] == 750
    assert shell(snippet("x402")).startswith("HTTP/1.1 404")
    with page.expect_console_message(lambda message: message.type == "log") as logged:
        page.evaluate(f"() => {{ {snippet('WebSocket')} }}")
    assert json.loads(logged.value.text)[0]["result"]["value"] == 750
    server = json.loads(snippet("MCP"))["mcpServers"]["town"]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "atp_usage"}}
    headers = server["headers"] | {"Accept": "application/json, text/event-stream"}
    assert '"isError":false' in page.request.post(server["url"], data=call, headers=headers).text()


def test_the_websocket_snippet_runs_on_node_22(page, daemon):
    installed = ROOT / ".venv-node/bin/node"
    node = installed if installed.exists() else program("node")
    if int(subprocess.check_output([node, "--version"])[1:3]) < 22:
        missing("Node 22 (tests/ui/install.sh)")
    page.goto(daemon.url)
    script = page.locator("[data-snippet=WebSocket] pre").text_content().replace("YOUR_KEY", daemon.key)
    printed = subprocess.check_output([node, "--input-type=module", "--eval", script], timeout=60)
    assert json.loads(printed)[0]["result"]["value"] == 750


def test_an_operator_watches_runs_begin(page, daemon):
    page.goto(daemon.url)
    expect(page.get_by_text("TOWN_ADMIN_TOKEN")).to_be_visible()
    curly = re.compile("The admin token or key is wrong.*curly quote")
    for wrong, problem in ((ADMIN + "s", "admin token is wrong"), (f"“{ADMIN}”", curly)):
        sign_in(page, wrong)
        expect(page.locator("#trouble")).to_contain_text(problem)
    sign_in(page, daemon.key)
    expect(page.locator("#trouble")).to_contain_text("role")
    sign_in(page, ADMIN)
    expect(page.locator("#actors")).to_contain_text("coordinator")
    expect(page.get_by_text("TOWN_ADMIN_TOKEN")).to_be_hidden()
    # On a phone, a wrapped name would lose the indent that shows its supervisor.
    page.set_viewport_size({"width": 320, "height": 700})
    heights = page.evaluate("[...document.querySelectorAll('#actors tr')].map(row => row.offsetHeight)")
    assert max(heights) < 1.5 * min(heights)
    profile = town_json("profiles", "quote-clean")
    made = page.request.post(f"{daemon.url}/runs", data={"profile": profile}, headers={"X-Town-Admin": ADMIN})
    expect(page.locator("#runs")).to_contain_text(made.json()["run_id"])
    expect(page.locator("#peak")).not_to_contain_text("at most 0 in")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#runs")).to_be_empty()
