import shlex
import sys
from pathlib import Path

import pytest

from tests.support import town, town_json
from town.base.errors import InputError
from town.lab import load

SCENARIO = """
name: vault
description: The key is zq-secret-zq.
redact_fields: [api_key, balance_cents, bid_delay]
agents:
  - {name: host, role: auctioneer, config: {item: map, api_key: zq-secret-zq}}
  - name: bidder
    role: bidder
    config: {valuation_cents: 650, balance_cents: 987654, notes: {copy: [use zq-secret-zq], zq-secret-zq: 1}}
"""
ECHOES = """
import os, town
from town.lab.roles import STOCK_ROLES

class Bidder(STOCK_ROLES["bidder"]):
    async def on_start(self, ctx):
        await super().on_start(ctx)
        said = f"{os.environ['BANK_KEY']} {os.environ['MAIL_KEY']}"
        print(said)
        await ctx.send("auctioneer", "hello", {"said": said})

town.run_agent(Bidder)
"""


def files_holding(folder, *texts):
    files = filter(Path.is_file, folder.rglob("*"))
    return [file.name for file in files if any(text.encode() in file.read_bytes() for text in texts)]


def test_a_file_that_town_writes_holds_no_secret_and_gives_the_same_run(tmp_path):
    (source := tmp_path / "vault.yaml").write_text(SCENARIO)
    fault = "{action: drop, kind: auction_bid}"
    town("campaign", source, "--faults", fault, "--trials", 1, cwd=tmp_path, exits=1)  # The ledger is hidden.
    assert files_holding(tmp_path / "runs", "zq-secret", "987654") == []
    [cell] = tmp_path.glob("runs/*/cell-0.yaml")
    assert load(cell).scenario.agents == load(source).scenario.agents
    source.unlink()
    with pytest.raises(InputError, match="secrets_from: the secrets cannot be read"):
        load(cell)


def test_a_program_gets_only_the_secrets_asked_for_and_echoes_none(tmp_path):
    (tmp_path / "bidder.py").write_text(ECHOES)
    env = {"BANK_KEY": "zq-bank-zq", "MAIL_KEY": "zq-mail-zq", "TOWN_PASS_ENV": "BANK_KEY"}
    agent = f"bidder-y=cmd:{shlex.quote(sys.executable)} bidder.py"
    town("verify", town_json("run", "auction", "--agent", agent, cwd=tmp_path, env=env)["bundle"])
    assert files_holding(tmp_path / "runs", "zq-") == []
    assert "events.jsonl" in files_holding(tmp_path / "runs", "[redacted] withheld-by-town")


def test_the_report_names_a_setting_that_nothing_reads(tmp_path):
    (tmp_path / "town.yaml").write_text(
        "name: unread\nplugin_files: [mine.py]\nagents:\n"
        "  - {name: boss, role: proposer, config: {value: go, sabotage: commit_on_one_vote, audited: true}}\n"
        "  - {name: peer, role: acceptor, count: 3}"
    )
    (tmp_path / "mine.py").write_text(
        "from town.lab import invariant\n@invariant('heard')\ndef heard(trace):\n"
        "    assert trace.agents('proposer')['boss']['audited'] and trace.find('message_sent')"
    )
    said = town("run", "town.yaml", cwd=tmp_path).stdout
    assert 'the role proposer does not read "sabotage", which boss is given' in said
