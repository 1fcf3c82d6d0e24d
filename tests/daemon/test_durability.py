"""Real daemons, killed and starved of disk."""

import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.daemon.rig import ADMIN, Run, daemon_in, request
from tests.support import TOWN, serving, town, wait_for


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux to limit a running process")
def test_a_full_disk_gives_errors_and_never_a_false_acknowledgement(tmp_path):
    with daemon_in(tmp_path, stderr=subprocess.DEVNULL) as daemon:
        run = Run.create(daemon.url, lease_seconds=600)
        buyer = run.join("buyer")
        room = max(file.stat().st_size for file in tmp_path.glob("town.db*")) + 300_000
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        answers = {f"m-{n}": buyer.send(f"m-{n}", text="x" * 50_000) for n in range(20)}
        assert {status for status, _ in answers.values()} == {202, 503}
        assert answers["m-19"][1]["detail"]["error"] == "unavailable"
        assert buyer.send("m-19", text="x" * 50_000)[0] == 503, "a failed send must not come back as a replay"
        wait_for(lambda: request(daemon.url, "GET", "/ready")[0] == 503)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: request(daemon.url, "GET", "/ready")[0] == 200)
        assert buyer.send("after")[0] == 202
        daemon.kill()
    with daemon_in(tmp_path) as daemon:
        run.url = daemon.url
        stored = [event["subject"] for event in run.events("message_accepted")]
    assert stored == [*(key for key, (status, _) in answers.items() if status == 202), "after"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_stops_the_daemon_cleanly_and_sessions_and_leases_outlive_it(tmp_path, stop):
    with daemon_in(tmp_path, stderr=subprocess.PIPE) as daemon:
        run = Run.create(daemon.url, lease_seconds=600)
        run.join("buyer").send()
        seller = run.join("seller")
        claim = seller.claim()
        with run.socket("buyer") as listener:
            listener.call("subscribe", consumer="c")
            daemon.send_signal(stop)
            assert daemon.wait(30) == 0
            assert list(listener.connection) == []
            assert listener.connection.close_code == 1001
        assert "Traceback" not in daemon.stderr.read()
    with daemon_in(tmp_path) as daemon:
        run.url = daemon.url
        assert seller.ack(claim)[0] == 200


def test_the_store_is_private_and_holds_no_token_or_session(tmp_path):
    with daemon_in(tmp_path) as daemon:
        run = Run.create(daemon.url)
        secrets = [*run.tokens.values(), *run.join("buyer").headers.values(), *ADMIN.values()]
        files = list(tmp_path.glob("town.db*"))
        stored = b"".join(file.read_bytes() for file in files)
        assert {file.stat().st_mode & 0o077 for file in files} == {0}
    assert run.run_id.encode() in stored
    assert not [secret for secret in secrets if secret.encode() in stored]


def test_with_no_admin_token_set_one_is_made_for_its_owner_alone(town_home):
    with serving(*TOWN, "serve", "--port", 0, env={"TOWN_ADMIN_TOKEN": ""}) as daemon:
        file = town_home / "admin-token"
        assert file.stat().st_mode & 0o077 == 0
        for token, status in [("", 401), (file.read_text(), 404)]:
            assert request(daemon.url, "GET", "/runs/x/events", headers={"X-Town-Admin": token})[0] == status


def test_a_file_that_is_not_a_store_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE customers (name)")
    (tmp_path / "notes.txt").write_text("not a database, but long enough to be taken for a header" * 3)
    for file in list(tmp_path.iterdir()):
        before = file.read_bytes()
        assert file.name in town("serve", "--port", 0, "--store", file, exits=2).stderr
        assert file.read_bytes() == before


def test_a_port_that_is_taken_is_named(daemon):
    port = daemon.url.rpartition(":")[2]
    assert port in town("serve", "--port", port, exits=2).stderr
