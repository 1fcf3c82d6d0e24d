"""Whatever the far end does, the right stage fails with a bounded category, and nothing leaks."""

import base64
import gzip
import json
import socket
import ssl
import subprocess

import pytest
import trio

from tests.path.support import CARD_PATH, Scripted, having, http, note, quote, seller, task, walk
from tests.support import program
from town.base.errors import InputError
from town.evidence.report import render_markdown

STAGES = ["agent_card_retrieval", "protocol_invocation", "semantic_result", "duplicate_request"]


async def endless(stream):
    await stream.send_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n[")
    while True:
        await stream.send_all(b"1," * 32768)


async def dripping(stream):
    await stream.send_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
    while True:
        await stream.send_all(b" ")
        await trio.sleep(0.05)


BAD_REPLIES = {
    "html": (http(b"<html>REMOTE</html>"), "a2a_invalid_json"),
    "empty": (http(b""), "a2a_invalid_json"),
    "nan": (http(b'{"result": NaN}'), "a2a_invalid_json"),
    "deep": (http(b"[" * 100_000 + b"]" * 100_000), "a2a_invalid_json"),
    "list": (http(["REMOTE"]), "a2a_json_not_object"),
    "server error": (http(b"REMOTE", 500), "a2a_http_status_500"),
    "unauthorised": (http({"error": "REMOTE"}, 401), "a2a_http_status_401"),
    "redirect": (http(b"", 307, "Location: /REMOTE\r\n"), "a2a_http_status_307"),
    "gzip": (http(gzip.compress(b"{}"), 200, "Content-Encoding: gzip\r\n"), "a2a_unsupported_encoding"),
    "declared huge": (b"HTTP/1.1 200 OK\r\nContent-Length: 1048577\r\n\r\n", "a2a_response_budget_exceeded"),
    "endless": (endless, "a2a_response_budget_exceeded"),
    "not http": (b"REMOTE\r\n\r\n", "a2a_transport_error"),
    "cut short": (http({"name": "REMOTE"})[:-3], "a2a_transport_error"),
}


def assert_breaks_at(bundle, stage, category):
    assert having(bundle, "failed") == [stage]
    assert f"[{category}]" in note(bundle, stage)
    assert set(STAGES[STAGES.index(stage) + 1 :]) <= set(having(bundle, "not_tested"))
    assert b"REMOTE" not in everything_in(bundle)


def everything_in(bundle):
    return b"".join(file.read_bytes() for file in bundle.path.rglob("*") if file.is_file())


@pytest.mark.parametrize("stage", STAGES[:2])
@pytest.mark.parametrize("case", BAD_REPLIES)
async def test_a_bad_reply_fails_its_stage_and_is_not_retried(tmp_path, case, stage):
    reply, category = BAD_REPLIES[case]
    at_card = stage == "agent_card_retrieval"
    async with (Scripted(card=reply) if at_card else Scripted(lambda call: reply)).running() as agent:
        assert_breaks_at(await walk(tmp_path, agent.url), stage, category)
    assert len(agent.requests) == (1 if at_card else 2)


@pytest.mark.parametrize(
    ("result", "category"),
    [
        (-32603, "a2a_rpc_error"),
        ({"REMOTE": 1}, "a2a_rpc_invalid_result"),
        ({"status": "REMOTE"}, "a2a_rpc_invalid_result"),
        (http({"jsonrpc": "2.0", "id": 99, "result": task("{}")}), "a2a_rpc_invalid_result"),
    ],
)
async def test_a_bad_rpc_reply_fails_the_invocation(tmp_path, result, category):
    async with Scripted(lambda call: result).running() as agent:
        assert_breaks_at(await walk(tmp_path, agent.url), "protocol_invocation", category)


async def test_a_refused_connection_fails_the_card(tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        bundle = await walk(tmp_path, f"127.0.0.1:{held.getsockname()[1]}")
    assert_breaks_at(bundle, "agent_card_retrieval", "a2a_transport_error")
    assert "refused" in note(bundle, "agent_card_retrieval")


async def test_a_dripping_body_meets_the_total_deadline(tmp_path):
    async with Scripted(card=dripping).running() as agent:
        bundle = await walk(tmp_path, agent.url, timeout_s=0.3)
    assert_breaks_at(bundle, "agent_card_retrieval", "a2a_timeout")
    assert bundle.run.config["a2a_transport_policy"]["total_deadline_seconds"] == 0.3


async def test_a_task_that_never_ends_fails_the_result_at_the_deadline(tmp_path, mock_clock):
    def never_done(call):
        if call["method"] == "tasks/get":
            mock_clock.jump(25)
        return task(state="working")

    mock_clock.rate = 1
    async with Scripted(never_done).running() as agent:
        assert_breaks_at(await walk(tmp_path, agent.url), "semantic_result", "a2a_timeout")
    assert len(agent.calls) == 4


async def test_a_certificate_is_trusted_only_through_the_ca_file(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *options.split(), *names], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    async with Scripted().running(tls) as agent:
        untrusted = await walk(tmp_path, agent.url)
        assert (await walk(tmp_path, agent.url, ca_file=certificate)).result.verdict == "passed"
        with pytest.raises(InputError, match="no PEM certificate"):
            await walk(tmp_path, agent.url, ca_file=key)
    assert_breaks_at(untrusted, "agent_card_retrieval", "a2a_transport_error")
    assert "certificate" in note(untrusted, "agent_card_retrieval")


async def test_neither_a_proxy_nor_the_origin_in_the_card_is_dialled(tmp_path, monkeypatch):
    async with Scripted().running() as bystander:
        for variable in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(variable, bystander.url)
        monkeypatch.setenv("no_proxy", "")
        async with Scripted(card={"url": f"{bystander.url}/rpc"}, path="/rpc").running() as agent:
            bundle = await walk(tmp_path, agent.url)
    assert bundle.result.verdict == "passed"
    assert f'The card names "{bystander.url}/rpc"' in note(bundle, "protocol_invocation")
    assert bystander.requests == []
    assert {headers["accept-encoding"] for _, _, headers in agent.requests} == {"identity"}


async def test_an_address_works_however_it_is_typed(tmp_path):
    async with seller() as url:
        old_card = f"{url}/.well-known/agent.json"
        for typed in (
            url.removeprefix("http://"),
            f" {url.upper()}/ ",
            url + CARD_PATH,
            old_card,
            f"{url}#x",
        ):
            assert (await walk(tmp_path, typed)).result.verdict == "passed", typed


@pytest.mark.parametrize(
    ("typed", "served", "failed"),
    [
        ("", {"card_path": "/.well-known/agent.json"}, []),
        ("/rpc", {"path": "/rpc"}, []),
        (
            "/behind/",
            {"card_path": f"/behind{CARD_PATH}", "path": "/behind/rpc", "card": {"url": "/rpc"}},
            [],
        ),
        ("", {"card": {"name": "no address"}}, []),
        ("/another-agent", {}, ["agent_card_retrieval"]),
        ("", {"card_path": "/nowhere"}, ["agent_card_retrieval"]),
    ],
)
async def test_the_card_and_the_endpoint_are_found_on_the_given_origin(tmp_path, typed, served, failed):
    async with Scripted(**served).running() as agent:
        assert having(await walk(tmp_path, agent.url + typed), "failed") == failed


@pytest.mark.parametrize("typed", ["ftp://host", "http://", "http://me:hunter2@host:port", "http://a b", ""])
async def test_an_unusable_address_gets_the_fix(tmp_path, typed):
    with pytest.raises(InputError, match="Write it like") as refusal:
        await walk(tmp_path / "runs", typed)
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "runs").exists()


async def test_credentials_reach_the_agent_and_no_record_even_if_it_echoes_them(tmp_path):
    def echo_everything(call):
        return task(quote(call, seen=json.dumps(agent.requests[-1])), task_id="t-key-456789")

    async with Scripted(echo_everything).running() as agent:
        url = agent.url.replace("//", "//someone:pass%2Fword@") + "?token=query-secret"
        agent.card = {"name": "key-456789", "url": url}
        bundle = await walk(tmp_path, url, headers={"x-api-key": "Key key-456789"})
    basic = base64.b64encode(b"someone:pass/word").decode()
    for _, target, headers in agent.requests:
        assert target.endswith("?token=query-secret")
        assert (headers["authorization"], headers["x-api-key"]) == (f"Basic {basic}", "Key key-456789")
    assert "semantic_result" in having(bundle, "passed")
    for secret in ("someone", "pass%2Fword", "query-secret", "key-456789", basic):
        assert secret.encode() not in everything_in(bundle)
    assert len(bundle.run.config["rerun_required_inputs"]) == 2


async def test_what_the_agent_sends_cannot_drive_a_terminal(tmp_path):
    wild = "\x1b[2J\x9b\u202e\x07"
    async with Scripted(lambda call: task(wild), card={"name": wild, "url": wild}).running() as agent:
        bundle = await walk(tmp_path, agent.url)
    shown = render_markdown(bundle) + "".join(stage.note for stage in bundle.result.stages)
    assert having(bundle, "failed") == ["semantic_result"]
    assert not set(shown) & set("\x1b\x9b\u202e\x07")
