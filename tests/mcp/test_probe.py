import json
import shlex
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette

from actors import open_background
from tests.mcp.subject import TOKEN, Subject
from tests.support import is_running, statuses, town, town_json
from town.base.serving.hosting import listen, serve_app
from town.evidence.verify import verify
from town.path.mcp.exercises import Call
from town.path.mcp.http import HttpTransport
from town.path.mcp.run import probe
from town.path.mcp.schemas import schema_problem, value_problem
from town.path.mcp.stdio import StdioTransport

SUBJECT = [sys.executable, str(Path(__file__).with_name("subject.py"))]
ECHO, SLOW = Call("echo", {"text": "private $nonce"}), Call("slow", {})


@asynccontextmanager
async def hosting(handle):
    async def app(scope, receive, send):
        await (handle if scope["type"] == "http" else Starlette())(scope, receive, send)

    listener = listen("127.0.0.1", 0)
    async with open_background() as nursery:
        await nursery.start(serve_app, app, listener)
        yield f"{listener.url}/mcp"


@asynccontextmanager
async def hosting_mcp(server, **options):
    manager = StreamableHTTPSessionManager(server, **options)
    async with manager.run(), hosting(manager.handle_request) as url:
        yield url


def answering(status, body=b"", **headers):
    async def handle(scope, receive, send):
        fields = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    return handle


@pytest.fixture
def run(tmp_path):
    async def run(target, *calls, revision=None, timeout_s=120, headers={}):  # noqa: B006
        transport = HttpTransport(target, headers) if isinstance(target, str) else StdioTransport(target)
        bundle = await probe(transport, calls, revision=revision, timeout_s=timeout_s, out=tmp_path)
        checked = verify(bundle.path)
        assert (checked.problems, checked.replayed) == ([], True)
        return bundle

    return run


def failures(bundle):
    return {stage.name: stage.note for stage in bundle.result.stages if stage.status == "failed"}


@pytest.mark.parametrize(
    "revision", [None, "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
)
@pytest.mark.parametrize("json_response", [False, True])
async def test_a_sound_server_passes_in_every_revision(run, revision, json_response):
    subject = Subject()
    async with hosting_mcp(subject.server, json_response=json_response) as url:
        bundle = await run(url, ECHO, revision=revision)
    assert bundle.result.verdict == "passed"
    assert bundle.result.stages[0].note == f'"subject 1.0" speaks {revision or "2026-07-28"}.'
    assert "8 echoed a nonce, each its own" in bundle.result.stages[4].note
    assert {name for name in subject.called if not name.startswith("town_no_such_tool")} == {"echo"}


async def test_with_no_named_tool_none_is_called_and_nothing_is_claimed(run):
    subject = Subject()
    async with hosting_mcp(subject.server) as url:
        found = statuses((await run(url)).result.stages)
    assert [name[:17] for name in subject.called] == ["town_no_such_tool"]
    assert [name for name in found if found[name] != "passed"] == [
        "tool_calls",
        "overlapping_calls",
        "same_id",
        "cancel",
    ]


async def test_a_server_without_tools_is_not_asked_for_them(run):
    async with hosting_mcp(Server("bare")) as url:
        found = statuses((await run(url)).result.stages)
    assert [name for name in found if found[name] != "not_tested"] == ["handshake", "errors"]


@pytest.mark.parametrize("revision", [None, "2025-11-25"])
async def test_a_cancellation_reaches_the_server(run, revision):
    subject = Subject()
    async with hosting_mcp(subject.server) as url:
        bundle = await run(url, SLOW, revision=revision)
    assert (statuses(bundle.result.stages)["cancel"], subject.cancelled) == ("passed", 1)


@pytest.mark.parametrize(
    ("defect", "call", "stage", "seen"),
    [
        ("duplicate_tool", ECHO, "listing", '"echo" 2 times'),
        ("endless_pages", ECHO, "listing", "a cursor that repeats"),
        ("bad_schema", ECHO, "schemas", '"str" at "$.properties.text.type"'),
        ("wrong_output", ECHO, "tool_calls", '"$.text" break the rule type'),
        (None, Call("ecco", {}), "tool_calls", 'Did you mean "echo"?'),
        ("crosstalk", ECHO, "overlapping_calls", "another call's"),
        ("one_at_a_time", ECHO, "overlapping_calls", "database is locked"),
        ("hides_errors", ECHO, "errors", "an unknown tool; saw a success"),
        ("ignores_arguments", ECHO, "errors", "without its required arguments"),
        ("cancel_breaks", SLOW, "cancel", "the lock is still held"),
    ],
)
async def test_each_defect_fails_exactly_its_stage(run, defect, call, stage, seen):
    async with hosting_mcp(Subject(defect).server) as url:
        found = failures(await run(url, call))
    assert list(found) == [stage]
    assert seen in found[stage]


def test_schemas_are_read_in_their_own_dialect_and_fetch_nothing():
    tuple_of_one = {"type": "array", "items": [{"type": "string"}]}
    assert schema_problem(tuple_of_one)
    assert schema_problem(tuple_of_one | {"$schema": "http://json-schema.org/draft-07/schema#"}) is None
    assert schema_problem({"$schema": "http://["})
    javascript = {"pattern": r"^\p{L}+$"}
    assert (schema_problem(javascript), value_problem(javascript, "é")) == (None, None)
    assert value_problem({"$ref": "urn:elsewhere"}, {}) == "a $ref that leads nowhere"


async def test_the_command_sends_its_headers_and_keeps_a_tool_named_in_the_query(tmp_path):
    manager, shown = StreamableHTTPSessionManager(Subject().server), set()

    async def noting(scope, receive, send):
        shown.update(value for name, value in scope["headers"] if name.startswith(b"x-"))
        await manager.handle_request(scope, receive, send)

    env = {"TOWN_MCP_HEADERS": "X-One: for-mcp", "TOWN_A2A_HEADERS": "X-Two: for-a2a"}
    async with manager.run(), hosting(noting) as url:
        words = ["--url", f"{url}?tools=delete_everything", "--call", "delete_everything", "--timeout", 120]
        result = await trio.to_thread.run_sync(
            lambda: town_json(
                "mcp", "test", *words, "--header", "X-Three: typed", cwd=tmp_path, env=env, exits=1
            )
        )
    assert shown == {b"for-mcp", b"typed"}
    assert 'a result from "delete_everything"' in result["stages"][3]["note"]


async def test_credentials_and_arguments_reach_no_file(run):
    async with hosting_mcp(Subject("refuses").server) as url:
        bundle = await run(f"{url}?key=hunter22", ECHO, headers={"authorization": f"Bearer {TOKEN}"})
    assert "no: [argument]" in failures(bundle)["tool_calls"]
    written = b"".join(path.read_bytes() for path in bundle.path.rglob("*") if path.is_file())
    assert [text for text in (TOKEN, "hunter22", "private", "\x1b") if text.encode() in written] == []


@pytest.mark.parametrize(
    ("handle", "seen"),
    [
        (answering(404), "HTTP 404 (event ev-1). Give the endpoint's whole address"),
        (answering(401, b'{"jsonrpc": "2.0"}'), "--header"),
        (answering(500, b"oops"), "HTTP 500"),
        (answering(302, location="/login"), "a redirect"),
        (answering(200, b"<html>", content_type="text/html"), "HTML in place of JSON"),
        (answering(200, b"{}", content_type="application/json"), "not JSON-RPC"),
        (answering(200, b"x", content_encoding="gzip"), "a compressed body"),
        (answering(200, b" " * (5 << 20), content_type="text/event-stream"), "over the limit"),
    ],
)
async def test_something_other_than_mcp_fails_the_handshake(run, handle, seen):
    async with hosting(handle) as url:
        bundle = await run(url, ECHO)
    assert seen in failures(bundle)["handshake"]
    assert {stage.status for stage in bundle.result.stages[1:]} == {"not_tested"}


async def test_a_refused_connection_is_named(run):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        bundle = await run(f"127.0.0.1:{unheard.getsockname()[1]}/mcp")
    assert "a refused connection" in failures(bundle)["handshake"]


async def test_an_old_server_behind_a_trailing_slash_is_reached_by_the_handshake(run):
    manager = StreamableHTTPSessionManager(Subject().server)

    async def old(scope, receive, send):
        if scope["path"] == "/mcp":
            await answering(307, location="/mcp/")(scope, receive, send)
        elif (b"mcp-protocol-version", b"2026-07-28") in scope["headers"]:
            await answering(400, b"Bad Request")(scope, receive, send)
        else:
            await manager.handle_request(scope, receive, send)

    async with manager.run(), hosting(old) as url:
        bundle, pinned = await run(url, ECHO), await run(url, revision="2026-07-28")
    assert (bundle.result.verdict, bundle.result.stages[0].note[-11:]) == ("passed", "2025-11-25.")
    assert "HTTP 400" in failures(pinned)["handshake"]


async def test_an_http_500_is_not_an_error_reported_as_an_error(run):
    manager = StreamableHTTPSessionManager(Subject().server)

    async def fragile(scope, receive, send):
        crashes = dict(scope["headers"]).get(b"mcp-name", b"").startswith(b"town_no_such")
        await (answering(500) if crashes else manager.handle_request)(scope, receive, send)

    async with manager.run(), hosting(fragile) as url:
        assert "HTTP 500" in failures(await run(url))["errors"]


@pytest.fixture
async def time_runs_out_when(mock_clock, nursery):
    async def watch(condition):
        while not condition():
            await trio.sleep(0.005)
        mock_clock.jump(120)

    mock_clock.rate = 1
    return lambda condition: nursery.start_soon(watch, condition)


@pytest.mark.parametrize("revision", [None, "2025-11-25"])
async def test_a_call_that_hangs_ends_at_the_deadline(run, revision, time_runs_out_when, mock_clock):
    subject = Subject("hangs")
    time_runs_out_when(lambda: subject.called)
    async with hosting_mcp(subject.server) as url:
        bundle = await run(url, ECHO, revision=revision)
    assert "none within the 120 s allowed" in failures(bundle)["tool_calls"]


async def test_a_server_that_dies_on_a_mistake(run):
    found = failures(await run([*SUBJECT, "dies_on_mistake"], ECHO, revision="2025-06-18"))
    assert list(found) == ["errors"]
    assert "the server exit with 7" in found["errors"]


async def test_a_silent_program_is_ended(run, tmp_path, time_runs_out_when, mock_clock):
    pid = tmp_path / "pid"
    time_runs_out_when(lambda: pid.exists() and pid.read_text())
    bundle = await run(["sh", "-c", f"trap '' TERM; echo $$ > {pid}; exec sleep 600"])
    assert "none within" in failures(bundle)["handshake"]
    assert not is_running(pid.read_text().strip())


async def test_an_endless_line_is_cut_off(run):
    assert "over the limit" in failures(await run(["cat", "/dev/zero"]))["handshake"]


def test_the_command_tests_a_stdio_server_that_prints(tmp_path):
    command = shlex.join([*SUBJECT, "prints"])
    result = town_json(
        "mcp", "test", "--cmd", command, "--call", "slow", "--timeout", 120, cwd=tmp_path, exits=1
    )
    found = statuses(result)
    assert found.pop("clean_stdout") == "failed"
    assert set(found.values()) == {"passed"}
    assert "subject.py" not in json.dumps(result)
    assert "[stdout] Server started!" in Path(result["bundle"], "state/server.log").read_text()


def test_the_command_shows_why_a_server_never_started(tmp_path):
    done = town("mcp", "test", "--cmd", shlex.join([sys.executable, "absent.py"]), cwd=tmp_path, exits=1)
    assert "the server exit with 2" in done.stdout
    assert "can't open file" in done.stderr


@pytest.mark.parametrize(
    ("words", "fix"),
    [([], "either --cmd or --url"), (["--cmd", "x", "--call", "echo={text: 1}"], "JSON object")],
)
def test_bad_usage_names_the_fix(words, fix):
    assert fix in town("mcp", "test", *words, exits=2).stderr


@pytest.mark.parametrize("left_s", [0.05, -1])
def test_a_servers_runaway_pattern_is_a_problem_and_no_hang(left_s):
    assert "too long" in value_problem({"pattern": "^(a+)+$"}, "a" * 60 + "!", seconds_max=left_s)


async def test_crossed_answers_show_in_capitals_too(tmp_path):
    class Shouting(Subject):
        async def echo(self, text):
            return await super().echo(text.upper())

    async with hosting_mcp(Shouting("crosstalk").server) as url:
        calls = [Call("echo", {"text": "${nonce}"})]
        bundle = await probe(HttpTransport(url, {}), calls, revision=None, timeout_s=100, out=tmp_path)
    assert statuses(bundle.result.stages)["overlapping_calls"] == "failed"


async def test_keys_given_to_a_started_server_reach_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")
    says_all = "import os, sys; sys.exit(f'{os.environ[\"SHOP_API_KEY\"]} {sys.argv}')"
    argv = [sys.executable, "-c", says_all, "--token", "an-option", "postgres://me:in-a-url@db/shop"]
    bundle = await probe(StdioTransport(argv), [], revision=None, timeout_s=100, out=tmp_path)
    log = (bundle.path / "state/server.log").read_text()
    assert log == "[redacted] ['-c', '--token', '[redacted]', '[redacted]']\n"


async def test_time_spent_before_the_probe_counts(tmp_path, autojump_clock):
    async def silent(scope, receive, send):
        await trio.sleep_forever()

    autojump_clock.autojump_threshold = 0.05
    async with hosting(silent) as url:
        await probe(HttpTransport(url, {}), [], revision=None, timeout_s=4, spent_s=1, out=tmp_path)
        assert trio.current_time() == 3
