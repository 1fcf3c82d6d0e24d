"""Reported bugs in servers, found by `town mcp test` and `town test-agent`. Reports are on github.com."""

import shlex
import subprocess
from contextlib import contextmanager

import pytest

from tests.releases import on_release
from tests.releases.bugs import JS_NEW, JS_OLD, PY_NEW
from tests.support import serving, town_json

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(600)]

CALL = ("--call", 'stock={"item": "$nonce"}', "--timeout", 120)


@contextmanager
def served(release, subject, *arguments, cwd=None, **more):
    argv, variables = on_release(release, subject)
    with serving(*argv, *arguments, env=variables | more, cwd=cwd, stderr=subprocess.DEVNULL) as server:
        yield server.url


def failures(*words, cwd, exits):
    result = town_json(*words, cwd=cwd, exits=exits, timeout=300)
    return {stage["name"]: stage["note"] for stage in result["stages"] if stage["status"] == "failed"}


def resilience(url, *words, **options):
    return failures("test-agent", "--url", url, "--path-profile", "a2a-resilience", *words, **options)


@pytest.mark.parametrize(
    ("release", "subject"),
    [
        ("mcp-1.27", "mcp_server.py"),
        (PY_NEW, "mcp_server.py"),
        (JS_OLD, "mcp_server.cjs"),
        (JS_NEW, "mcp_server.cjs"),
    ],
)
def test_calls_with_one_id_swap_answers(release, subject, tmp_path):
    """modelcontextprotocol/python-sdk/issues/3060 and modelcontextprotocol/typescript-sdk/issues/2433"""
    with served(release, subject, "http") as url:
        found = failures("mcp", "test", "--url", f"{url}/mcp", *CALL, cwd=tmp_path, exits=1)
    assert "one get the other's answer" in found["same_id"]


@pytest.mark.parametrize(("release", "is_affected"), [("mcp-1.30", True), (PY_NEW, False)])
def test_cancelling_a_tool_in_a_thread_kills_the_server(release, is_affected, tmp_path):
    """modelcontextprotocol/python-sdk/issues/2416"""
    command = shlex.join(on_release(release, "mcp_server.py")[0])
    found = failures("mcp", "test", "--cmd", command, *CALL, cwd=tmp_path, exits=int(is_affected))
    assert list(found) == ["cancel"] * is_affected
    assert all("The cancel broke the server" in note and "--timeout" not in note for note in found.values())


def test_a_plain_a2a_agent_has_only_the_risk_of_a_resent_message(tmp_path):
    with served(PY_NEW, "a2a_agent.py") as url:
        assert resilience(url, cwd=tmp_path, exits=0) == {}
        assert list(resilience(url, "--strict", cwd=tmp_path, exits=1)) == ["message_deduplication"]


@pytest.mark.parametrize(("release", "is_affected"), [("sdks-2026-08", True), (PY_NEW, False)])
def test_a_cancel_leaves_the_task_working_for_ever(release, is_affected, tmp_path):
    """a2aproject/a2a-python/issues/1170"""
    with served(release, "a2a_agent.py", "idle-cancel") as url:
        assert list(resilience(url, cwd=tmp_path, exits=int(is_affected))) == ["cancellation"] * is_affected


@pytest.mark.parametrize(("release", "is_affected"), [("litellm-1.89", True), ("litellm-1.108", False)])
def test_a_gateways_card_lists_a_version_that_it_refuses(release, is_affected, tmp_path):
    """BerriAI/litellm/issues/30795"""
    key = "sk-" + "made-up-for-this-test" * 2
    (profile := tmp_path / "card.yaml").write_text(
        "request: Hello\nchecks: [card_versions]\nlimits: {timeout_seconds: 240}\n"
    )
    with (
        served(PY_NEW, "a2a_agent.py") as inner,
        served(release, "litellm_gateway.py", inner, cwd=tmp_path, LITELLM_MASTER_KEY=key) as url,
    ):
        words = [
            "--url",
            f"{url}/a2a/echo",
            "--header",
            f"Authorization: Bearer {key}",
            "--path-profile",
            profile,
        ]
        found = failures("test-agent", *words, cwd=tmp_path, exits=int(is_affected))
    assert ("card_versions" in found) == is_affected
