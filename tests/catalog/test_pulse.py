import base64
import json
import signal
import socket
import sqlite3
import ssl
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
import trio
import trio.testing

from tests.catalog.servers import http_server
from tests.support import TOWN, program, wait_for
from town.catalog.pulse import probing
from town.catalog.pulse.history import Probe, open_history
from town.catalog.pulse.probing import Schedule, pulse
from town.catalog.pulse.report import summarise


def answer(request):
    if request.path == "/hang":
        request.closing.wait()
    if request.path == "/drip":
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
        while not request.closing.wait(0.02):
            request.wfile.write(b"x")
    if request.path == "/private" and request.headers["Authorization"] != f"Basic {LOGIN}":
        return 401, {}, b""
    replies = {
        "/down": (503, {}, b""),
        "/moved": (302, {"Location": "/"}, b""),
        "/big": (200, {}, b"x" * 2**21),
    }
    return replies.get(request.path, (200, {}, b"ok"))


LOGIN = base64.b64encode(b"me:opensesame").decode()


@pytest.fixture
def url():
    with http_server(answer) as address:
        yield address


def stored(path):
    with open_history(path) as history:
        return summarise(history)


def test_only_a_whole_2xx_answer_is_up_and_each_probe_is_a_record(cli, url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        lines = [f"{name}: {url}/{name}" for name in ("ok", "big", "down", "moved")]
        Path("targets.yaml").write_text("\ufeff" + "\r\n\r\n".join(lines))
        closed = f"closed=127.0.0.1:{unheard.getsockname()[1]}"
        cli("pulse", "--targets", "targets.yaml", "--target", closed, "--count", 2, "--interval", 0.01)
    assert {
        each["name"]: (each["up"], each["last_failure"]) for each in cli("pulse", "--report", "--json").json()
    } == {
        "ok": (2, None),
        "big": (2, None),
        "down": (0, "HTTP 503"),
        "moved": (0, "a redirect (HTTP 302)"),
        "closed": (0, "a refused connection"),
    }
    records = [json.loads(line) for line in cli("pulse", "--records").text.splitlines()]
    assert records == cli("pulse", "--records", "--json").json()
    assert len({record["evidence"][0] for record in records}) == 10
    down = next(record for record in records if record["subject"] == "down")
    assert (down["name"], down["status"], down["detail"]["http_status"]) == (
        "operational-history",
        "failed",
        503,
    )


@pytest.mark.parametrize("path", ["hang", "drip"])
def test_the_deadline_is_a_total(cli, url, path):
    [figures] = cli("pulse", "--target", f"a={url}/{path}", "--timeout", 0.2, "--json").json()
    assert (figures["up"], figures["last_failure"]) == (0, "no complete answer before the deadline")


def test_a_certificate_has_to_be_trusted(cli):
    options = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=town"
    argv = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    with http_server(answer, tls) as url:
        cli("pulse", "--target", f"a={url}")
        [figures] = cli("pulse", "--target", f"a={url}", "--ca-file", "ca.pem", "--json").json()
    assert (figures["up_now"], figures["last_failure"]) == (True, "a certificate that is not trusted")


async def test_hanging_targets_delay_no_other_and_cancelling_keeps_what_ended(tmp_path):
    hanging, heard = [], []
    all_hang = threading.Event()

    def hang_or_answer(request):
        if request.path == "/hang":
            hanging.append(request)
            if len(hanging) >= 120:
                all_hang.set()
        else:
            all_hang.wait()
        return answer(request)

    def listen(endpoint, probe):
        heard.append(endpoint.name)
        if len(heard) == 2:
            scope.cancel()

    with http_server(hang_or_answer) as url, trio.CancelScope() as scope:
        targets = {f"slow{number}": f"{url}/hang" for number in range(60)} | {"quick": url}
        await pulse(targets, tmp_path / "a.db", Schedule(2, 0.05, 600), listen)
    assert [(each.name, each.probes, each.up) for each in stored(tmp_path / "a.db")] == [("quick", 2, 2)]


def test_the_schedule_does_not_drift_and_skips_the_slots_missed_while_suspended(tmp_path, monkeypatch):
    clock = trio.testing.MockClock(autojump_threshold=0)
    starts = []

    async def slow_probe(*_):
        starts.append(trio.current_time())
        await trio.sleep(7)
        if len(starts) == 3:
            clock.jump(100)

    monkeypatch.setattr(probing._Pulse, "_probe", slow_probe)
    trio.run(pulse, {"a": "http://a.invalid"}, tmp_path / "a.db", Schedule(6, 10, 9), clock=clock)
    assert starts == [0, 10, 20, 127, 130, 140]


def test_a_name_keeps_separate_figures_for_each_exact_url(cli, url):
    for path in ["/down", "/health", "/health/", "/?region=eu", "/?region=us", "/health"]:
        cli("pulse", "--target", f"shop={url}{path}")
    report = cli("pulse", "--report", "--json").json()
    assert [
        (each["url"].removeprefix(url), each["current"], each["probes"], each["up"]) for each in report
    ] == [
        ("/health", True, 2, 2),
        ("/?region=[redacted]", False, 1, 1),
        ("/?region=[redacted]", False, 1, 1),
        ("/health/", False, 1, 1),
        ("/down", False, 1, 0),
    ]
    assert f"shop (earlier 4): {url}/down" in cli("pulse", "--report").text


def test_credentials_are_sent_but_not_stored_or_shown(cli, url):
    private = url.replace("//", "//me:opensesame@") + "/private"
    said = cli("pulse", "--target", f"a={private}", "--target", f"b={url}/?key=opensesame").text
    assert said.count("100%") == 2
    said += cli("pulse", "--records").text + cli("pulse", "--target", f"{private}?a=b", exits=2).text
    assert "opensesame" not in said + Path("pulse.db").read_text("latin-1")


def test_percentiles_leave_out_failures_and_one_failure_is_never_rounded_away(tmp_path):
    with open_history(tmp_path / "a.db", create=True) as history:
        [endpoint] = history.register({"a": "http://a.invalid"})
        history.append([Probe(endpoint.id, at, at / 300, 0, 200, None) for at in range(1, 30_001)])
        history.append([Probe(endpoint.id, 0, 10_000, 0, None, "silence")])
    [figures] = stored(tmp_path / "a.db")
    assert figures.latency_ms == {"p50": 50, "p95": 95, "p99": 99}
    assert (figures.percent, figures.up_now, figures.chart) == ("99.99%", True, "!▂▂▃▃▃▄▄▅▅▆▆▇▇██")


def test_a_killed_pulse_leaves_its_history(url, tmp_path):
    database = tmp_path / "a.db"
    with open_history(database, create=True):
        pass
    argv = [*TOWN, "pulse", "--target", f"a={url}", "--count", "0", "--interval", "0.02", "--db", database]
    with subprocess.Popen(argv) as process:
        try:
            seen = wait_for(lambda: (found := stored(database)) and found[0].probes >= 3 and found[0].probes)
        finally:
            process.send_signal(signal.SIGKILL)
    assert stored(database)[0].up >= seen


def test_bad_input_is_refused_before_anything_is_written(cli, url):
    Path("notes.txt").write_text("not a database, and long enough to tell" * 9)
    Path("targets.yaml").write_text(f"a: {url}\nb: [1]\n")
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE mine (a)")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for args, message in {
        (): "Give --target",
        ("--report",): "no history here",
        ("--target", "a=ftp://a.invalid"): "http:// or https://",
        ("--targets", "targets.yaml"): "line 2: b: expected a URL",
        ("--target", f"a={url}", "--db", "notes.txt"): "cannot be used as a history",
        ("--target", f"a={url}", "--db", "other.db"): "not a Pulse history",
        ("--target", f"a={url}", "--count", 0, "--interval", 1e-12): "limit on open files",
    }.items():
        assert message in cli("pulse", *args, exits=2).text
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
