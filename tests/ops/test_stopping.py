"""A real daemon is told to stop while it has tasks in hand."""

import http.client
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import trio
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.daemon.rig import ADMIN_TOKEN, Socket, daemon_in, request
from tests.support import town, town_json, wait_for
from tests.tasks.nodes import open_node
from town.base.serving import hosting

OPERATOR = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
SLOW_FETCHER = """
import pathlib, time

def fetch(uri):
    while not pathlib.Path(uri).exists():
        time.sleep(0.01)
    return 7
"""


@contextmanager
def busy_daemon(folder, *options):
    """One task over HTTP and one over a WebSocket run until the file `go` exists."""
    (folder / "slow.py").write_text(SLOW_FETCHER)
    options = (
        "--fetch-plugin",
        f"{folder / 'slow.py'}:fetch",
        "--task-timeout",
        60,
        "--workers",
        1,
        *options,
    )
    task = {"fn_name": "f", "source": "fn f(uri):\n  X it = load(uri)\n  D it", "args": [str(folder / "go")]}
    with daemon_in(folder, *options, stderr=subprocess.PIPE) as daemon, ThreadPoolExecutor() as threads:
        daemon.key = request(daemon.url, "POST", "/v1/admin/keys", {"owner": "me"}, OPERATOR)[1]["key"]
        bearer = {"Authorization": f"Bearer {daemon.key}"}
        daemon.run = lambda **fields: request(daemon.url, "POST", "/v1/tasks/run", task | fields, bearer)
        with connect(f"ws{daemon.url[4:]}/ws", additional_headers=bearer, proxy=None) as connection:
            daemon.socket, daemon.posted = Socket(connection), threads.submit(daemon.run)
            daemon.socket.start("run_task", agent="other", **task)
            wait_for(
                lambda: (
                    request(daemon.url, "GET", "/v1/admin/status", None, OPERATOR)[1]["tasks_running"] == 2
                )
            )
            yield daemon


def turns_red(daemon):
    wait_for(lambda: request(daemon.url, "GET", "/ready")[0] == 503)


def test_running_tasks_are_answered_and_new_ones_refused(tmp_path):
    with busy_daemon(tmp_path, "--log-level", "debug") as daemon:
        assert request(daemon.url, "GET", "/ready")[0] == 200
        request(daemon.url, "GET", f"/v1/pools/a-secret-pool?key={daemon.key}")
        daemon.send_signal(signal.SIGTERM)
        turns_red(daemon)
        daemon.send_signal(signal.SIGTERM)
        assert daemon.run(agent="late")[1]["detail"]["error"] == "unavailable"
        assert request(daemon.url, "GET", "/health")[0] == 200
        shown = town("status", "--url", daemon.url, env={"TOWN_ADMIN_TOKEN": ADMIN_TOKEN}).stdout
        assert all(
            part in shown for part in ("draining", "WebSockets: 1", "Tasks running: 2", "\n  interpreter")
        )

        (tmp_path / "go").touch()
        assert daemon.posted.result()[1]["value"] == daemon.socket.reply_to(1)["result"]["value"] == 7
        with pytest.raises(ConnectionClosed, match="1001"):
            daemon.socket.reply_to(2)
        log = daemon.communicate(timeout=60)[1]
    lines = [json.loads(line) for line in log.splitlines()]
    assert daemon.returncode == 0
    assert [it["message"] for it in lines if it["level"] != "debug"] == ["started", "draining", "stopped"]
    assert any(it.get("route") == "/v1/pools/<pool_id>" and it["status"] == 401 for it in lines)
    assert not any(secret in log for secret in (daemon.key, ADMIN_TOKEN, "a-secret-pool"))


def test_a_task_that_never_ends_does_not_hold_the_daemon(tmp_path):
    with busy_daemon(tmp_path, "--drain-timeout", 0.1) as daemon:
        daemon.send_signal(signal.SIGTERM)
        assert "the drain ran out of time" in daemon.communicate(timeout=40)[1]
        assert daemon.returncode == 0


def test_tasks_are_taken_during_the_delay_and_ctrl_c_cuts_it_short(tmp_path):
    with busy_daemon(tmp_path, "--drain-delay", 600) as daemon:
        daemon.send_signal(signal.SIGTERM)
        turns_red(daemon)
        assert daemon.run(agent="late", source="fn f(uri):\n  D 1")[0] == 200
        daemon.send_signal(signal.SIGINT)
        assert "Traceback" not in daemon.communicate(timeout=40)[1]
        assert daemon.returncode == 0


def test_a_refused_upload_leaves_no_connection_hanging(tmp_path):
    with daemon_in(tmp_path, "--workers", 1) as daemon:
        connection = http.client.HTTPConnection(daemon.url.removeprefix("http://"), timeout=30)
        for path, status in [("/v1/tasks/run", 413), ("/nowhere", 404), ("/v1/tasks/run", 413)]:
            connection.request("POST", path, b" " * (8 << 20))
            response = connection.getresponse()
            assert (response.status, bool(response.read())) == (status, True)
        assert "Send an admin" in town("status", "--url", daemon.url, exits=2).stderr
        (tmp_path / "admin-token").write_text(ADMIN_TOKEN)
        assert town_json("status", "--url", daemon.url, env={"TOWN_HOME": str(tmp_path)})["calls"] == 1


async def test_an_idle_connection_is_closed_even_after_it_was_used(monkeypatch):
    monkeypatch.setattr(hosting, "IDLE_S", 0.5)
    async with open_node(runs_tasks=False) as node:
        port = int((await node.listen()).rpartition(":")[2])
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            with trio.fail_after(30):
                assert b"".join([data async for data in stream]).endswith(b'{"ok":true}')
