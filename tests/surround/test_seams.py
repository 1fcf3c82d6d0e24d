"""CONTRIBUTING.md says that a driver, a wire, a fault and a check are each one file and one entry."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT
from tests.surround.rig import Folder

# Each file's place, where it is registered, the text that its entry follows, and the entry.
ADDED = [
    ("drivers/get.py", "profile.py", "Calling = Literal[", '"get", '),
    ("wires/rpc.py", "wires/table.py", "_FirstOf(telemetry, ", "rpc.Rpc(), "),
    ("faults/proxies.py", "faults/__init__.py", "services.ACTIONS | ", "proxies.ACTIONS | "),
    ("checks/markup.py", "checks/__init__.py", "CHECKS = (", "markup.no_markup,"),
]
AGENT = """
    def answer(path, _):
        body = json.dumps({"method": "weather", "params": {"asked": path}}).encode()
        try:
            return 200, urlopen("http://sky.test/rpc", body, timeout=1).read().decode()
        except OSError:
            return 502, "down"
    serve(answer)
"""


def test_a_search_uses_a_new_driver_wire_fault_and_check(tmp_path):
    surround = shutil.copytree(ROOT / "town", tmp_path / "copy/town") / "surround"
    for place, table, before, entry in ADDED:
        file, text = Path(place), (surround / table).read_text()
        shutil.copy(Path(__file__).with_name("seams") / file.name, surround / file)
        assert text.count(before) == 1
        if not place.startswith("drivers"):
            imported = f"from town.surround.{file.parent} import {file.stem}"
            text = text.replace("\nfrom town.", f"\n{imported}\nfrom town.", 1)
        (surround / table).write_text(text.replace(before, before + entry))
    folder = Folder(tmp_path / "agent")
    profile = folder.profile(
        folder.python(AGENT).removesuffix(" $nonce"), call="get", request="Rain in $nonce?"
    )
    done = subprocess.run(
        [sys.executable, "-m", "town", "explore", profile, "--trials", "12", "--json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "copy")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    found = {it["stage"]: it["faults"] for it in json.loads(done.stdout)["findings"]}
    assert found["no_markup"] == [{"action": "login_page", "at": "weather"}], done.stdout
