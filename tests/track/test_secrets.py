import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, town

ECHOES = """
import json, os, sys
json.dump(dict(os.environ), open("seen.json", "w"))
SAID = [os.environ["BANK_KEY"], os.environ["DATABASE_URL"].split(":")[2], sys.argv[1:], open(".env").read()]
print(SAID)
"""


def test_an_agent_gets_no_secret_unasked_and_what_it_echoes_goes_nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {
        "BANK_KEY": 'zq-"bänk"-zq',
        "DATABASE_URL": "postgres://app:zq-password-zq@db.test/app",
        "STRIPE_KEY_LIVE": "zq-stripe-zq",
        "TOWN_A2A_HEADERS": "X-Key: zq-header-zq",
        "TOWN_PASS_ENV": "BANK_KEY,DATABASE_URL",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Path(".env").write_bytes(b'\xef\xbb\xbfexport MAIL_TOKEN="zq-dotenv-file-zq"\r\n')
    seller = (ROOT / "examples/http_seller.py").read_text()
    Path("seller.py").write_text(ECHOES + seller.replace('"total_cents": total}', '"total_cents": SAID}'))
    command = shlex.join([sys.executable, "seller.py", "--key", "zq-option-zq"])
    done = town(
        "run", "quote-clean", "--agent", f"seller=cmd:{command}", "--junit", "runs/junit.xml", exits=1
    )
    [bundle] = Path("runs").glob("run-*")
    town("verify", bundle)
    seen = json.loads(Path("seen.json").read_text())
    assert [name for name, value in seen.items() if "zq-" in value] == ["BANK_KEY", "DATABASE_URL"]
    assert "[redacted]" in done.stdout
    assert "zq-" not in done.stdout + done.stderr
    assert [file for file in Path("runs").rglob("*.*") if b"zq-" in file.read_bytes()] == []


@pytest.mark.parametrize("within", ["", "explore-0123456789ab"])
def test_the_next_run_clears_what_a_killed_one_left_and_spares_a_live_one(tmp_path, within):
    writes = """
import pathlib, sys
from town.evidence.writer import open_writer
with open_writer(pathlib.Path(sys.argv[1]), "track") as writer:
    print(writer.run_id, flush=True), input()
"""
    argv, pipes = (
        [sys.executable, "-c", writes, tmp_path / within],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen(argv, cwd=ROOT, **pipes) as dead, subprocess.Popen(argv, cwd=ROOT, **pipes) as live:
        _, live_id = (process.stdout.readline().decode().strip() for process in (dead, live))
        dead.kill()
        dead.wait()
        town("run", "voting", "--out", tmp_path)
        assert [path.name for path in (tmp_path / within).glob(".*")] == [f".{live_id}.partial"]
        live.kill()
