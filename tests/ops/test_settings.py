"""Settings from flags, variables and a file; the log's format; and the manual's table."""

import json
import logging
import re

import pytest

from tests.support import ROOT
from town.base.errors import InputError
from town.cli.commands.serve import command
from town.cli.serve_options import settings_of
from town.server.logs import LogFormat


@pytest.fixture
def read(tmp_path):
    def read(text, *flags):
        (tmp_path / "town.yaml").write_bytes(text.encode())
        return settings_of(
            command.make_context("serve", ["--config", str(tmp_path / "town.yaml"), *flags]).params
        )

    return read


def test_a_flag_beats_a_variable_which_beats_the_file(read, monkeypatch):
    monkeypatch.setenv("TOWN_PORT", "tcp://not-a-port")
    monkeypatch.setenv("TOWN_MAX_AGENTS", "2")
    monkeypatch.setenv("TOWN_ALLOW_HOST", "a.example b.example")
    settings = read("port: 1\nmax-agents: 1\nmax-pools: 1\nallow-host: [c.example]", "--port", "3")
    assert (settings.port, settings.limits.agents, settings.limits.pools) == (3, 2, 1)
    assert settings.allowed_hosts == ("a.example", "b.example")


def test_a_file_as_people_save_it_gives_the_same_settings(read):
    clean = read("max-agents: 5\nallow-host: [a.example]\n")
    assert read("\ufeff# Mine\r\n\r\nMax_Agents: '5'\r\n--allow-host: a.example\r\n") == clean


def test_a_path_in_the_file_starts_at_the_file(read, tmp_path):
    settings = read("store: data/town.db\nfetch-folder: facts\nfetch-plugin: ledger.py:fetch")
    assert (settings.store, settings.fetch_folder) == (f"{tmp_path}/data/town.db", tmp_path / "facts")
    assert settings.fetch_plugin == f"{tmp_path}/ledger.py:fetch"
    settings = read("store: redis://127.0.0.1/0\nfetch-plugin: company.ledger:fetch")
    assert (settings.store, settings.fetch_plugin) == ("redis://127.0.0.1/0", "company.ledger:fetch")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("max-agent: 5", "max-agents"),
        ("workers: 0", "range"),
        ("workers: 1.5", "not a valid integer"),
        ("workers:", "--workers"),
        ("host: [a, b]", "--host"),
        ("PORT: 2", "twice"),
        ("version: 2", "version 1"),
        ("admin-token: hunter2", "TOWN_ADMIN_TOKEN"),
        ("store: postgres://me:hunter2@#@db/town", "Percent-encode"),
    ],
)
def test_a_bad_line_is_named(read, line, says):
    with pytest.raises(InputError, match=r"town\.yaml, line 2: ") as caught:
        read(f"port: 1\n{line}")
    assert says in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("origin", ["*", "null", "app.example", "https://app.example/page"])
def test_an_origin_must_be_one_site(read, origin):
    with pytest.raises(InputError, match="--allow-origin"):
        read("port: 1", "--allow-origin", origin)


def test_the_example_file_is_valid(read):
    assert read((ROOT / "examples/deploy/town.yaml").read_text()).allowed_hosts == ("town.example.com",)


def test_the_manual_lists_every_setting_with_its_default():
    rows = re.findall(
        r"^\| (`--.*?) \|(.*?)\|", (ROOT / "docs/how-to/operations.md").read_text(), re.MULTILINE
    )
    listed = {flag: default.strip() for flags, default in rows for flag in re.findall(r"--[\w-]+", flags)}
    options = {it.opts[0]: it.default for it in command.params if not it.hidden}
    assert listed.keys() == options.keys()
    for flag, default in options.items():
        if isinstance(default, int | float | str):
            assert listed[flag].replace(",", "") == str(default).removesuffix(".0"), flag


@pytest.mark.parametrize(
    "secret",
    [
        "my own admin token",
        "atp_" + "hunter2-" * 5,
        "Authorization: Bearer hunter2",
        "eyJhunter2.payload.signature",
        "postgresql://me:hunter2@db/town",
        "0123456789abcdef" * 2,
        "pool/hunter2",
        "GET /v1/pools/hunter2",
    ],
)
@pytest.mark.parametrize("as_json", [True, False])
def test_a_secret_in_an_error_does_not_reach_the_log(secret, as_json):
    error = ValueError(f"bad {secret}")
    fields = {
        "msg": "saw %s\n\x1b[2J",
        "args": (secret,),
        "exc_info": (ValueError, error, None),
        "where": secret,
    }
    record = logging.makeLogRecord({"name": "town", "levelname": "ERROR", **fields})
    line = LogFormat(as_json=as_json, secrets=["my own admin token"]).format(record)
    assert not re.search("hunter2|my own|0123456789|\x1b|\n[^ ]", line)
    assert "ValueError: bad" in (json.loads(line)["traceback"] if as_json else line)
