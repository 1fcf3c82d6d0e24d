"""`town atp`, as a new user types it."""

import json
import os
import signal
import subprocess

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from tests.support import TOWN, program, serving, town, town_json
from tests.tasks.nodes import open_node
from town.base.errors import CheckFailed, InputError
from town.cli.commands.atp import command


def atp(*args, exits=0, stdin=None):
    """In this process, which is quicker."""
    done = CliRunner().invoke(command, list(map(str, args)), input=stdin, catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done.stdout


@pytest.fixture
def key(monkeypatch):
    monkeypatch.delenv("TOWN_URL", raising=False)
    monkeypatch.setenv("TOWN_API_KEY", key := atp("keygen", "--owner", "me").strip())
    return key


def test_the_quick_start_works_by_cli_and_curl_and_survives_a_killed_daemon():
    def curl(url, body):
        argv = [
            program("curl"),
            "-s",
            "-X",
            "POST",
            f"{url}/v1/tasks/run",
            "-H",
            f"Authorization: Bearer {key}",
        ]
        return json.loads(subprocess.run([*argv, "-d", json.dumps(body)], capture_output=True).stdout)

    value_it = ["--agent", "scout", "--fn", "value_it", "--arg-names", "company", "--args", "Acme Corp"]
    with serving(*TOWN, "atp", "serve-api", "--port", 0) as daemon:
        key = town_json("atp", "keygen", "--owner", "me")["key"]
        answer = curl(
            daemon.url, {"agent": "scout", "task_id": "t1", "fn_name": "answer_it", "kind": "constant"}
        )
        assert (answer["value"], answer["conf"], answer["llm_calls"]) == (42, "x", 1)
        first = json.loads(
            atp("run", "--url", daemon.url, "--key", key, *value_it, "--kind", "valuation", "--json")
        )
        assert (round(first["value"]), first["llm_calls"]) == (1000, 1)
        daemon.send_signal(signal.SIGKILL)
    with serving(*TOWN, "coordinator", "--port", 0) as daemon:
        again = curl(daemon.url, {"agent": "scout", "fn_name": "value_it", "args": ["Acme Corp"]})
        assert (again["value"], again["llm_calls"], again["fetches"]) == (first["value"], 0, 0)
        atp("revoke", key)
        assert curl(daemon.url, {"fn_name": "f"}) == {"detail": "The API key has been revoked."}
        refusal = town("atp", "usage", "--key", key, env={"TOWN_URL": daemon.url}, exits=2)
        assert refusal.stderr == "town: The API key has been revoked.\n"


def test_arguments_are_json_or_text(key, tmp_path):
    (source := tmp_path / "echo.atl").write_bytes(b"\xef\xbb\xbffn echo(a, b):\r\n  D [a, b]\r\n")
    assert atp("run", "--fn", "echo", "--args", "-1", "Acme Corp", "--source", source).startswith(
        '[-1, "Acme Corp"]'
    )
    assert atp("run", "--fn", "echo", "--args", '["1", {"a": null}]').startswith('["1", {"a": null}]')
    assert json.loads(atp("run", "--fn", "echo", "--json", exits=1))["error"]["class"] == "runtime"
    with pytest.raises(InputError, match="--args"):
        atp("run", "--fn", "echo", "--args", "[1,")


def test_transcripts_and_pools_need_no_daemon(key, tmp_path):
    atp("run", "--agent", "scout", "--fn", "v", "--args", "Bolt Ltd", "--kind", "valuation")
    exported = atp("export", "--agent", "scout")
    (file := tmp_path / "scout.json").write_text("\ufeff" + exported, newline="\r\n")
    assert "added: 2" in atp("import", file, "--agent", "writer", "--require-signed")
    assert "added: 2" in atp("merge", "-", "--pool", "p", stdin=exported)
    assert json.loads(atp("pool", "--pool", "p")) == json.loads(exported)
    assert "estimate: true" in atp("savings", file)
    assert "invalid" in atp("verify", "-", stdin=exported.replace("540", "999"), exits=1)
    task = ["--pool", "p", "--task-id", "t", "--agent"]
    assert "won: true" in atp("claim", *task, "a")
    with pytest.raises(CheckFailed, match="Another agent"):
        atp("complete", *task, "b")
    assert "state: done" in atp("complete", *task, "a", "--result", "7")
    assert "writer" in atp("agents")
    file.write_text("{")
    with pytest.raises(InputError, match=r"scout\.json"):
        atp("verify", file)


def test_a_whole_job_needs_no_daemon(key, tmp_path):
    (source := tmp_path / "job.atl").write_text("fn get(company):\n  D load(company).revenue")
    pool, typed = ["--pool", "p"], "\ufeffAcme Corp\r\n\r\n Nobody \r\nAcme Corp"
    assert "attempts: 2" in atp("configure", *pool, "--attempts", 2, "--backoff", 0)
    assert "added: 2" in atp("add", "-", *pool, "--fn", "get", "--source", source, stdin=typed)
    assert "done: 1" in atp("work", *pool, "--agent", "a")
    assert "1 of 2 done, 1 parked" in atp("progress", *pool, "--watch", exits=1)
    assert list(json.loads(atp("pool", *pool, "--state", "Parked"))["tasks"]) == ["Nobody"]
    assert "retried: 1" in atp("retry", *pool)
    task = json.loads(atp("next", *pool, "--agent", "a", "--json"))["task"]
    held = [*pool, "--agent", "a", "--task-id", task["task_id"], "--fence", task["fence"]]
    assert "state: waiting" in atp("fail", *held, "--error", "busy", "--retry-after", 60)
    assert "dropped: 1" in atp("invalidate", *pool, "--prefix", "Acme")
    guest = ["--key", atp("keygen", "--owner", "guest").strip()]
    with pytest.raises(CheckFailed, match="town atp invite"):
        atp("progress", *pool, *guest)
    atp("join", atp("invite", *pool).strip(), *pool, *guest)
    assert json.loads(atp("pools", "--json", *guest))["pools"][0]["pool_id"] == "p"
    assert "guest" not in atp("dismiss", "guest", *pool)
    for wrong, cause in [
        (b"", "no tasks"),
        (b'["a"]', "one object"),
        (b'// ids\n{"a": []}', "JSON"),
        ("a".encode("utf-16"), "UTF-8"),
    ]:
        source.write_bytes(wrong)
        with pytest.raises(InputError, match=cause):
            atp("add", source, *pool)


def test_work_does_not_pass_over_tasks_with_no_function_in_silence(key, tmp_path):
    (source := tmp_path / "job.atl").write_text("fn get(it):\n  D it")
    atp("add", "-", "--pool", "p", stdin="a\nb")
    with pytest.raises(CheckFailed, match=r"2 tasks have no function.*--fn"):
        atp("work", "--pool", "p", "--agent", "a")
    atp("add", "-", "--pool", "p", "--fn", "get", "--source", source, stdin="a\nb")
    assert atp("work", "--pool", "p", "--agent", "a") == "done: 2\nfailed: 0\nfinished: true\n"


def test_keys_are_listed_revoked_and_audited_without_being_shown(key):
    (listed,) = json.loads(atp("keys", "--json"))["keys"]
    atp("revoke", listed["prefix"])
    shown = atp("keys") + atp("audit")
    assert "key_revoked" in shown
    assert key not in shown
    assert "whole" in atp("audit", "--verify")
    assert "broken" in atp("audit", "--head", "sha256:0", exits=1)
    with pytest.raises(InputError, match="No key"):
        atp("revoke", "nobody")


async def test_serve_mcp_runs_tasks_over_stdio():
    async with open_node(runs_tasks=False) as node:
        env = os.environ | {"TOWN_API_KEY": (await node.issue()).key, "TOWN_URL": ""}
    async with Client(
        StdioServerParameters(command=TOWN[0], args=[*TOWN[1:], "atp", "serve-mcp"], env=env)
    ) as mcp:
        assert len((await mcp.list_tools()).tools) == 30
        result = await mcp.call_tool("atp_run_task", {"fn_name": "answer_it", "kind": "constant"})
        assert result.structured_content["value"] == 42
        assert (await mcp.call_tool("atp_usage", {"api_key": "atp_wrong"})).is_error
