import hashlib
import json
import shlex
import socket
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from protocol.canonical import fingerprint
from tests.catalog.servers import FakeGitHub, http_server
from tests.support import statuses
from town.agents.skills import load_skill
from town.base.errors import InputError
from town.catalog.protocols import GitHubSettings
from town.catalog.protocols import github as client
from town.catalog.protocols.classify import classify

TRAP = b'open("it-ran", "w")\n'
PLUGIN = TRAP + b'@lab.register("trust", "theirs.v2")\nclass Trust: ...\n'
SECRET = "ghp_" + "q7Zr2Lm9Xw4Tb8Kd" * 2


@pytest.fixture
def github(monkeypatch):
    fake = FakeGitHub()
    fake.files = {"plugin.py": PLUGIN}
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    monkeypatch.delenv("GH_TOKEN", raising=False)
    monkeypatch.setattr(client, "_RETRY_WAITS_S", (0, 0))
    with http_server(fake) as url:
        monkeypatch.setenv("GITHUB_API_URL", url)
        yield fake


@pytest.fixture
def import_pr(cli, github):
    return lambda *args, exits=0: cli("import-pr", 7, "--repo", "acme/town", "--json", *args, exits=exits)


def checks(entry):
    return statuses({"stages": entry["checks"]})


def skipped(entry):
    return {file["path"]: file["reason"] for file in entry["skipped"]}


def test_a_pull_request_is_pinned_and_classified_and_never_run(cli, github, import_pr):
    github.files |= {
        "towns/my town #1?.yaml": b"name: mine\nagents: []\n",
        "SKILL.md": load_skill("quote.read").text.encode(),
        "test_trust.py": TRAP + b"def test_it(): ...\n",
        "empty.txt": b"",
    }
    entry = import_pr().json()
    folder = Path(entry["folder"])
    assert {path: (folder / "files" / path).read_bytes() for path in github.files} == github.files
    digests = {path: f"sha256:{hashlib.sha256(data).hexdigest()}" for path, data in github.files.items()}
    assert entry["fingerprint"] == fingerprint(digests)
    assert [file["kind"] for file in entry["files"]] == ["plugin", "scenario", "skill", "test", "other"]
    assert (entry["status"], entry["head"], entry["verdict"]) == ("imported-untrusted", github.head, "passed")
    assert "1 plugin (trust)" in cli("protocols").text
    shown = cli("protocols", entry["name"]).text
    assert f"--plugin {folder}/files/plugin.py --layer trust=theirs.v2" in shown
    assert f"town run '{folder}/files/towns/my town #1?.yaml'" in shown
    assert subprocess.run([sys.executable, "-m", "pytest"], capture_output=True).returncode == 5
    assert not Path("it-ran").exists()


def test_the_suggested_command_runs_a_plugin_and_none_is_suggested_for_another_api(cli, github, import_pr):
    cli("new", "plugin", "coordination", "mine.v1")
    github.files = {"mine.py": Path("mine_v1.py").read_bytes(), "old.py": b"import nandatown\n" + PLUGIN}
    lines = cli("protocols", import_pr().json()["name"]).text.splitlines()
    [command] = [line for line in lines if line.startswith("  town run")]
    assert "PASSED" in cli(*shlex.split(command)[1:]).text
    assert any("old.py uses NANDA Town's API" in line for line in lines)


def test_a_second_import_keeps_the_first_and_a_new_commit_gets_its_own_folder(github, import_pr):
    first = import_pr().json()
    assert import_pr().json() == first | {"created": False}
    github.head, github.files = "b" * 40, {"plugin.py": PLUGIN + b"# changed\n"}
    assert import_pr().json()["folder"] != first["folder"]
    assert Path(first["folder"], "files/plugin.py").read_bytes() == PLUGIN


def test_each_file_left_out_is_disclosed_and_the_snapshot_is_inconclusive(github, import_pr):
    link = {"type": "file", "path": "plugin.py", "size": 1, "encoding": "base64", "content": "eA=="}
    left_out = {
        "gone.py": (None, "deleted"),
        "big.txt": (b"x" * 200_001, "200,001 bytes"),
        "huge.txt": (b"x" * 1_100_000, "1,100,000 bytes"),
        "logo.png": (b"\x89PNG", "not UTF-8"),
        "zeros": (b"a\0", "not UTF-8"),
        "vendor": ((200, {}, {"type": "submodule"}), "submodule"),
        "link.py": ((200, {}, link), "a link"),
        "liar.py": ((200, {}, link | {"path": "liar.py", "size": 9}), "declared size"),
        "lost.py": (github.NOT_FOUND, "HTTP 404"),
        "broken.py": ((502, {}, b""), "HTTP 502"),
    }
    github.files |= {"just-fits.txt": b"x" * 200_000} | {path: data for path, (data, _) in left_out.items()}
    entry = import_pr().json()
    assert [file["path"] for file in entry["files"]] == ["plugin.py", "just-fits.txt"]
    assert all(reason in skipped(entry)[path] for path, (_, reason) in left_out.items())
    assert checks(entry)["files"] == "not_enough_evidence"


def test_every_page_is_listed_and_only_fifty_files_are_read(github, import_pr):
    github.files = {"gone": None} | {f"{number}.txt": b"x" for number in range(3004)}
    entry = import_pr().json()
    assert (len(entry["files"]), len(entry["skipped"])) == (50, 2950)
    assert "kept 50 of 3,005 changed files. GitHub did not list 5" in entry["checks"][0]["note"]
    assert sum("/contents/" in request.path for request in github.requests) == 50


def test_a_file_name_cannot_write_outside_the_snapshot(github, import_pr, tmp_path):
    names = [
        "../a",
        "../../../a",
        f"{tmp_path}/a",
        "b/../../a",
        "b\\..\\a",
        ".Git/config",
        "a\x1b[2J",
        "x" * 256,
    ]
    names += ["PLUGIN.py", "plugin.py/a"]
    github.files |= dict.fromkeys([*names, "entry.json"], b"x")
    entry = import_pr().json()
    written = {str(path.relative_to(entry["folder"])) for path in Path().rglob("*") if path.is_file()}
    assert written == {"entry.json", "conftest.py", "files/plugin.py", "files/entry.json"}
    assert len(entry["skipped"]) == len(names)
    assert sum("/contents/" in request.path for request in github.requests) == 2


def test_a_secret_fails_the_scan_and_is_never_repeated(cli, github, import_pr):
    github.title = f"Use {SECRET}"
    github.files = {"a.py": f'\nKEY = "{SECRET}" oops'.encode(), f"{SECRET}.txt": b"x"}
    done = import_pr(exits=1)
    entry = done.json()
    assert (checks(entry)["syntax"], entry["checks"][-1]["evidence"]) == ("failed", ["a.py:2"])
    said = done.text + cli("protocols", entry["name"]).text + Path(entry["folder"], "entry.json").read_text()
    assert SECRET not in said
    assert stat.S_IMODE(Path(entry["folder"], "files/a.py").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "reply",
    [
        (403, {"Retry-After": 0}, {}),
        (429, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}, {}),
        (503, {}, b""),
    ],
)
def test_a_short_rate_limit_or_outage_is_waited_out(github, import_pr, reply):
    replies = [reply]
    github.interrupt = lambda request: "/contents/" in request.path and replies and replies.pop()
    assert (checks(import_pr().json())["files"], replies) == ("passed", [])


@pytest.mark.parametrize(
    "reply",
    [
        (403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 36_000}, {}),
        (403, {}, {"message": "You have exceeded a secondary rate limit."}),
        (429, {"Retry-After": 600}, {}),
    ],
)
def test_a_long_rate_limit_stops_the_import_with_no_retry_and_nothing_written(github, import_pr, reply):
    github.interrupt = lambda request: "/contents/" in request.path and reply
    assert "rate limit is reached" in import_pr("--timeout", 50, exits=1).text
    assert sum("/contents/" in request.path for request in github.requests) == 1
    assert not Path("protocols").exists()


@pytest.mark.parametrize(
    ("reply", "exits", "message"),
    [
        (FakeGitHub.NOT_FOUND, 2, "no pull request 7 in acme/town"),
        ((401, {}, {}), 2, "GITHUB_TOKEN"),
        ((403, {}, {}), 1, "may read this repository"),
        ((500, {}, b""), 1, "HTTP 500"),
        ((200, {}, b"<html>"), 1, "not GitHub's"),
        ((301, {"Location": "/repos/acme/town/pulls/7"}, b""), 1, "HTTP 301"),
        ((429, {"Retry-After": 0}, {}), 1, "rate limit"),
    ],
)
def test_an_error_from_github_is_named(github, import_pr, reply, exits, message):
    github.interrupt = lambda request: reply
    assert message in import_pr(exits=exits).text


def test_the_timeout_covers_the_whole_import(github, import_pr):
    github.interrupt = lambda request: request.closing.wait() and None
    assert "did not finish answering in 0.1 s" in import_pr("--timeout", 0.1, exits=1).text


def test_a_push_during_the_import_is_noticed(github, import_pr):
    github.interrupt = lambda request: "/files" in request.path and setattr(github, "head", "b" * 40)
    assert "new commit" in import_pr(exits=1).text


def test_a_renamed_repository_is_followed_but_the_token_stays_with_the_api(github, import_pr, monkeypatch):
    def move_to(base):
        github.interrupt = lambda request: (
            request.path.startswith("/repos/")
            and (301, {"Location": base + request.path.replace("/repos/acme/town", "/repositories/42")}, b"")
        )

    monkeypatch.setenv("GITHUB_TOKEN", f"{SECRET}\n")
    move_to("")
    assert SECRET not in json.dumps(import_pr().json())
    assert {request.headers["Authorization"] for request in github.requests} == {f"Bearer {SECRET}"}
    other = FakeGitHub()
    with http_server(other) as elsewhere:
        move_to(elsewhere)
        assert "another server" in import_pr(exits=1).text
    assert other.requests == []


def test_a_token_is_not_sent_in_the_clear(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    with pytest.raises(InputError, match="not encrypted"):
        GitHubSettings.from_environment("http://github.invalid/api/v3")


@pytest.mark.parametrize(
    ("typed", "repo"),
    [
        ("#7", "Acme/Town"),
        (" 7", "https://github.com/acme/town.git"),
        ("acme/town#7", "a/b"),
        ("https://github.com/acme/town/pull/7/files#diff", "a/b"),
    ],
)
def test_a_pull_request_may_be_named_as_people_write_it(typed, repo):
    assert client.locate(typed, repo, GitHubSettings()) == ("acme/town", 7)


@pytest.mark.parametrize(
    ("typed", "repo"),
    [
        ("0", "a/b"),
        ("seven", "a/b"),
        ("7", "a/.."),
        ("7", "a/b?c"),
        ("https://git.invalid/a/b/pull/7", "a/b"),
    ],
)
def test_anything_else_is_refused(typed, repo):
    with pytest.raises(InputError):
        client.locate(typed, repo, GitHubSettings())


@pytest.mark.parametrize(
    ("path", "data", "expected"),
    [
        ("a.py", b"\xef\xbb\xbf" + PLUGIN.replace(b"\n", b"\r\n"), ("plugin", "trust", None)),
        ("a.py", b'# @register("trust", "a.v1")\n', ("other", None, None)),
        ("a.py", b'@role("critic")\nclass Critic: ...', ("plugin", None, None)),
        ("plugins/datafacts/mine.py", b"", ("plugin", "data_facts", None)),
        ("tests/trust/helper.py", PLUGIN, ("test", None, None)),
        ("a.py", b"-" * 100_000 + b"1", ("other", None, "not valid Python")),
        ("a.YML", b"agents: [", ("scenario", None, "not valid YAML")),
        ("ci.yml", b"jobs: {}", ("other", None, None)),
        ("a/SKILL.md", b"# Mine", ("skill", None, "not a valid skill")),
        ("README.md", b"# Mine", ("other", None, None)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_classified_by_what_it_holds(path, data, expected):
    reading = classify(path, data)
    assert (reading.kind, reading.layer, reading.problem) == expected


def test_https_is_tunnelled_through_the_users_proxy(cli, monkeypatch):
    monkeypatch.setattr(client, "_RETRY_WAITS_S", ())
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    monkeypatch.setenv("no_proxy", "inside.invalid")
    heard = []

    def refuse(listener):
        with listener.accept()[0] as connection:
            heard.append(connection.recv(4096))
            connection.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=refuse, args=[listener], daemon=True).start()
        said = cli("import-pr", 7, "--api-url", "https://api.invalid", exits=1)
    assert heard[0].startswith(b"CONNECT api.invalid:443 ")
    assert SECRET.encode() not in heard[0]
    assert "a refusal by the proxy" in said.text
    assert GitHubSettings.from_environment("https://inside.invalid").proxy is None
