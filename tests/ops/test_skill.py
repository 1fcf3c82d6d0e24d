"""The commands in the skill `town` do what it says."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import town_json
from town.agents.skills import load_skill


def test_an_agent_that_follows_the_skill_gets_its_results(tmp_path):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TOWN_API_KEY": town_json("atp", "keygen", "--owner", "me")["key"],
    }
    printed = []
    for block in re.findall(r"```sh\n(.*?)```", load_skill("town").body, re.DOTALL):
        done = subprocess.run(["bash", "-ec", block], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, block + done.stdout + done.stderr
        printed.append(json.loads("[" + done.stdout.replace("}\n{", "},{") + "]"))
    _, (first,), (second,), (findings, admitted), (won,), (lost,), (_, pool), (*_, batch), (result,) = printed
    assert (first["value"], second["llm_calls"]) == (3240, 0)
    assert (findings["Acme Corp"]["status"], admitted["added"]) == ("ok", 2)
    assert (won["won"], lost["won"], pool["tasks"]["acme"]["result"]) == (True, False, 3240)
    assert [(it["state"], it["result"]) for it in batch["tasks"].values()] == [
        ("done", 4860),
        ("parked", None),
    ]
    assert result["verdict"] == "passed"
