"""The JavaScript SDK, compiled, installed as a package, and run against real daemons."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from protocol.operations import OPERATIONS, Access
from tests.daemon.rig import ADMIN, ADMIN_TOKEN, Run, daemon_in, request
from tests.stores.servers import reserved_port
from tests.support import ROOT, missing, program, statuses, town_json
from tests.track.rig import FAULT_STAGES, all_passed, play
from town.track.profile import BoundaryFault
from town.version import __version__

SDK = ROOT / "sdk" / "js"
IN_A_PAGE = """async ({ baseUrl, adminToken, runId, tokens }) => {
  const { AtpClient, joinRun } = await import("/node_modules/agent-town/dist/index.js");
  const admin = new AtpClient({ baseUrl, apiKey: adminToken });
  const { key } = await admin.call("issue_key", { owner: "page" });
  const seen = [];
  for (const wire of ["http", "ws"]) {
    const town = new AtpClient({ baseUrl, apiKey: key, wire });
    seen.push((await town.runTask({ fn_name: "answer_it", kind: "constant" })).value);
    seen.push(await town.exportTranscript("nobody").catch((error) => error.code));
  }
  const join = (name) => joinRun({ url: baseUrl, runId, name, token: tokens[name] });
  const [buyer, seller] = [await join("buyer"), await join("seller")];
  await buyer.send({ message_id: "q-1", to: "seller", kind: "order", body: {} });
  await seller.serve((claim) => { seen.push(claim.message_id); seller.leave(); });
  return seen;
}"""


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=170, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tsc(*args, **options):
    compiler = SDK / "node_modules" / ".bin" / "tsc"
    return run(compiler if compiler.exists() else missing("tsc (tests/sdk/install.sh)"), *args, **options)


def node():
    return [program("node"), "--experimental-websocket", "--no-warnings"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder, with the package in its node_modules."""
    folder = tmp_path_factory.mktemp("project")
    package = folder / "node_modules" / "agent-town"
    tsc("-p", SDK, "--outDir", package / "dist")
    shutil.copy(SDK / "package.json", package)
    for part in ("test", "examples"):
        shutil.copytree(SDK / part, folder, dirs_exist_ok=True)
    (folder / "package.json").write_text('{"type": "module"}')
    return folder


def seller(project):
    return " ".join([*node(), str(project / "seller.mjs")])


def test_the_types_are_those_of_the_operation_table():
    rendered = runpy.run_path(SDK / "generate.py")["render"]()
    assert (SDK / "src" / "operations.ts").read_text() == rendered, "run: python sdk/js/generate.py"


def test_every_operation_of_a_tenant_or_a_participant_is_covered():
    def called_in(file):
        return set(re.findall(r'\.(?:call|greetWith)\("(\w+)"', (SDK / "src" / file).read_text()))

    keyed = {name for name, row in OPERATIONS.items() if row.access is Access.KEY}
    seated = {name for name, row in OPERATIONS.items() if row.websocket} - keyed
    assert called_in("client.ts") | called_in("pools.ts") == keyed
    assert called_in("agent.ts") == seated - {"ping"}


def test_the_package_has_towns_version_and_needs_no_other():
    package = json.loads((SDK / "package.json").read_text())
    assert package["version"] == __version__
    assert [key for key in package if key.lower().endswith("dependencies")] == ["devDependencies"]


def test_a_users_mistakes_do_not_compile(project):
    tsc("--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "usage.ts", cwd=project)


def test_the_sdk_works_against_a_daemon(project):
    with reserved_port() as port:
        env = os.environ | {"PYTHON": sys.executable, "PORT": str(port), "TOWN_ADMIN_TOKEN": ADMIN_TOKEN}
        output = run(*node(), "--test-reporter=tap", "sdk.test.mjs", cwd=project, env=env)
    assert re.search(r"^# pass [1-9]\d+$", output, re.MULTILINE), output


@pytest.mark.parametrize("name", FAULT_STAGES)
async def test_the_example_seller_passes_each_profile(project, tmp_path, name):
    assert statuses((await play(tmp_path, name, seller=seller(project))).result.stages) == all_passed(name)


async def test_the_example_seller_survives_broken_connections(project, tmp_path):
    faults = [BoundaryFault("disconnect", "send"), BoundaryFault("lose_reply", "ack")]
    bundle = await play(tmp_path, "quote-clean", seller=seller(project), changes={"faults": faults})
    assert statuses(bundle.result.stages) == all_passed("quote-clean") | {"faults_survived": "passed"}


def test_the_example_seller_joins_with_a_grant(project, tmp_path):
    agent = f"seller=cmd:{seller(project)}"
    result = town_json("run", "quote-clean", "--identity", "--agent", agent, "--out", tmp_path)
    assert set(statuses(result).values()) == {"passed"}


def test_the_readmes_example_prints_what_it_says(project, tmp_path):
    example = re.findall(r"```js\n(.*?)```", (SDK / "README.md").read_text(), re.DOTALL)[0]
    with daemon_in(tmp_path, "--workers", 1) as daemon:
        key = request(daemon.url, "POST", "/v1/admin/keys", {"owner": "me"}, ADMIN)[1]["key"]
        env = os.environ | {"TOWN_URL": daemon.url, "TOWN_API_KEY": key}
        printed = run(program("node"), "--input-type=module", "-e", example, cwd=project, env=env)
    assert example.endswith(f"// {printed}")


def test_a_page_can_use_the_sdk_only_from_an_origin_that_is_allowed(project, tmp_path):
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=project))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{site.server_port}"
    with site, daemon_in(tmp_path, "--allow-origin", origin) as daemon, sync_playwright() as playwright:
        made = Run.create(daemon.url)
        given = {
            "baseUrl": daemon.url,
            "adminToken": ADMIN_TOKEN,
            "runId": made.run_id,
            "tokens": made.tokens,
        }
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(origin)
        assert page.evaluate(IN_A_PAGE, given) == [42, "unknown_agent", 42, "unknown_agent", "q-1"]
        page.goto(origin.replace("127.0.0.1", "localhost"))
        with pytest.raises(Exception, match="did not answer issue_key"):
            page.evaluate(IN_A_PAGE, given)
        site.shutdown()
