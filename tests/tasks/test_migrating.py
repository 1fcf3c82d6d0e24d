"""A deployment that comes from ATP keeps its settings, or is told what to type."""

import pytest
from click.testing import CliRunner

from tests.tasks.test_commands import atp, key  # noqa: F401 - a fixture
from town.base.errors import CheckFailed, InputError
from town.cli.commands import serve
from town.cli.commands.atp import command
from town.cli.serve_options import settings_of
from town.coordinator.stores.address import parse_address


def settings(*flags, of=command.commands["serve-api"]):
    return settings_of(of.make_context("serve", list(flags)).params)


def test_the_variables_of_atp_are_read_after_our_own(monkeypatch):
    monkeypatch.setenv("ATP_DATABASE_URL", "theirs.db")
    monkeypatch.setenv("ATP_OIDC_ISSUER", "https://login.example")
    monkeypatch.setenv("ATP_MAX_DAILY_SPEND_USD_PER_KEY", "2")
    monkeypatch.setenv("ATP_MAX_DAILY_SPEND_USD", "30")
    monkeypatch.setenv("TOWN_MAX_DAILY_SPEND", "20")
    read = settings("--oidc-audience", "town", "--input-price", "2", "--output-price", "10")
    assert (read.store, read.oidc.issuer) == ("theirs.db", "https://login.example")
    assert (read.spend.key_cap, read.spend.total_cap) == (2, 20)


def test_a_database_url_may_name_a_driver():
    store = settings("--database-url", "postgresql+psycopg2://me:pw@db/atp").store
    assert parse_address(store) == parse_address("postgresql://me:pw@db/atp")


def test_each_name_of_the_daemon_keeps_its_port():
    assert (settings().port, settings(of=serve.command).port) == (8000, 8477)


@pytest.mark.parametrize(
    ("flag", "says"), [("--backend", "--model"), ("--coordination", "--store"), ("--redis-url", "--store")]
)
def test_a_replaced_flag_names_its_replacement(flag, says):
    done = CliRunner().invoke(command, ["serve-api", "--port", "0", flag, "redis"])
    assert done.exit_code == 2
    assert says in done.output


@pytest.mark.usefixtures("key")
def test_a_spend_cap_holds_with_no_daemon(monkeypatch):
    task = ["run", "--fn", "answer_it", "--kind", "constant"]
    monkeypatch.setenv("ATP_MAX_DAILY_SPEND_USD_PER_KEY", "0.0001")
    with pytest.raises(InputError, match="--input-price"):
        atp(*task)
    with pytest.raises(CheckFailed, match="cap"):
        atp(*task, "--input-price", 2, "--output-price", 10)
