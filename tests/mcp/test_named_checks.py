"""Reading back, calls that must fail, calls with one id, and a server that a cancel breaks."""

import itertools
import json
import shlex
import sys

import anyio
import pytest
from mcp.server.mcpserver import MCPServer
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from tests.mcp.subject import Subject
from tests.mcp.test_probe import SLOW, SUBJECT, answering, failures, hosting, hosting_mcp
from tests.support import statuses, town, town_json
from town.evidence.verify import verify
from town.path.mcp.exercises import Call
from town.path.mcp.http import HttpTransport
from town.path.mcp.run import probe

ADD = Call("add", {"name": "$nonce"})


def notebook(*, loses=False):
    server, names, ticks = MCPServer("notes", log_level="CRITICAL"), [], itertools.count()

    @server.tool()
    async def add(name: str) -> str:
        if not (loses and next(ticks) == 3):
            names.append(name)
        return "saved"

    @server.tool()
    async def everything() -> list[str]:
        return names

    @server.tool()
    async def get(name: str) -> str:
        return f"{name} is here" if name in names else f"{name} is missing"

    @server.tool()
    async def get_or_raise(name: str) -> int:
        return names.index(name)

    @server.tool()
    async def get_at(name: str) -> str:
        return f"{name in names} at {next(ticks)}"

    @server.tool()
    async def slow_echo(name: str) -> str:
        await anyio.sleep(0.25)
        return name

    return server._lowlevel_server


@pytest.fixture
def run(tmp_path):
    async def run(url, *calls, revision=None, **named):
        bundle = await probe(
            HttpTransport(url, {}), calls, revision=revision, timeout_s=120, out=tmp_path, **named
        )
        assert verify(bundle.path).require().result == bundle.result
        return bundle

    return run


@pytest.mark.parametrize(
    "reader", [Call("everything", {}), Call("get", ADD.arguments), Call("get_or_raise", ADD.arguments)]
)
@pytest.mark.parametrize("loses", [False, True])
async def test_one_lost_write_is_found_however_a_reader_says_that_it_is_missing(run, reader, loses):
    async with hosting_mcp(notebook(loses=loses), stateless=True) as url:
        bundle = await run(url, ADD, read_back=[reader])
    assert statuses(bundle.result.stages)["read_back"] == ("failed" if loses else "passed")
    assert not loses or "no trace of 1 of" in failures(bundle)["read_back"]


async def test_a_reader_whose_answers_always_differ_proves_nothing(run):
    async with hosting_mcp(notebook(loses=True), stateless=True) as url:
        bundle = await run(url, ADD, read_back=[Call("get_at", ADD.arguments)])
    assert statuses(bundle.result.stages)["read_back"] == "not_enough_evidence"


@pytest.mark.parametrize(
    ("tool", "seen"), [("get_or_raise", None), ("get", "a success"), ("gte", "in the list")]
)
async def test_a_failure_must_be_flagged_by_the_tool_that_was_named(run, tool, seen):
    async with hosting_mcp(notebook()) as url:
        bundle = await run(url, must_fail=[Call(tool, ADD.arguments)])
    assert statuses(bundle.result.stages)["must_fail"] == ("failed" if seen else "passed")
    assert not seen or seen in failures(bundle)["must_fail"]


@pytest.mark.parametrize(
    ("options", "revision", "status"),
    [
        ({}, None, "failed"),
        ({"json_response": True}, "2025-06-18", "failed"),
        ({"stateless": True}, None, "passed"),
        ({}, "2026-07-28", "not_tested"),
    ],
)
async def test_calls_with_one_id_are_crossed_only_in_a_session(run, options, revision, status):
    async with hosting_mcp(notebook(), **options) as url:
        bundle = await run(url, Call("slow_echo", ADD.arguments), revision=revision)
    assert statuses(bundle.result.stages)["same_id"] == status
    assert set(failures(bundle)) <= {"same_id"}


async def test_a_server_may_refuse_an_id_that_is_in_flight(run):
    manager, in_flight = StreamableHTTPSessionManager(notebook()), set()

    async def guarded(scope, receive, send):
        first = await receive()
        session = dict(scope["headers"]).get(b"mcp-session-id")
        key = session and first.get("body") and (session, json.loads(first["body"]).get("id"))
        unread = [first]

        async def again():
            return unread.pop() if unread else await receive()

        handle = answering(409) if key and key in in_flight else manager.handle_request
        in_flight.add(key)
        await handle(scope, again, send)

    async with manager.run(), hosting(guarded) as url:
        bundle = await run(url, Call("slow_echo", ADD.arguments))
    assert bundle.result.stages[-2].note.endswith("one was served and one refused.")


async def test_a_server_that_a_cancel_silences_is_not_told_to_raise_the_timeout(run, monkeypatch):
    monkeypatch.setattr("town.path.mcp.exercises._GRACE_S", 0)
    async with hosting_mcp(Subject("cancel_hangs").server) as url:
        note = failures(await run(url, SLOW))["cancel"]
    assert "The cancel broke the server" in note
    assert "--timeout" not in note


def test_the_command_takes_both_options_and_names_them_for_a_rerun(tmp_path):
    named = ["--call", 'echo={"text": "$nonce"}', "--read-back", "delete_everything", "--must-fail", "echo"]
    result = town_json(
        "mcp", "test", "--cmd", shlex.join(SUBJECT), *named, "--timeout", 120, cwd=tmp_path, exits=1
    )
    assert (statuses(result)["read_back"], statuses(result)["must_fail"]) == ("failed", "passed")
    assert result["rerun_command"].endswith("--read-back delete_everything --must-fail echo")


def test_reading_back_needs_a_nonce_to_look_for(tmp_path):
    words = ["--cmd", sys.executable, "--call", "add", "--read-back", "get"]
    assert "Put $nonce in a --call" in town("mcp", "test", *words, cwd=tmp_path, exits=2).stderr
