"""Other people's A2A stacks, which install.sh puts under .venv-peers/."""

import os
import subprocess
from pathlib import Path

from tests.support import ROOT, missing, program, serving

AGENTS = {
    "a2a-sdk 1": ("a2a-1", "agent_sdk_1.py"),
    "a2a-sdk 0.3": ("a2a-0.3", "agent_sdk_0_3.py"),
    "fasta2a": ("a2a-1", "agent_fasta2a.py"),
    "a2a-js": ("a2a-js", "agent_js.cjs"),
}


def peer_folder(environment):
    folder = ROOT / ".venv-peers" / environment
    if not (folder / "installed").exists():
        missing(f"the peer {environment} (run tests/peers/install.sh)")
    return folder


def _command(environment, script):
    folder = peer_folder(environment)
    runtime = program("node") if script.endswith(".cjs") else folder / "bin" / "python"
    variables = {"NODE_PATH": str(folder / "node_modules"), "NO_PROXY": "*", "PYTHONDONTWRITEBYTECODE": ""}
    return [runtime, Path(__file__).with_name(script)], variables


def serving_peer(name):
    argv, variables = _command(*AGENTS[name])
    return serving(*argv, env=variables, stderr=subprocess.DEVNULL)


def run_client(environment, script, *arguments):
    argv, variables = _command(environment, script)
    done = subprocess.run(
        [*argv, *arguments], env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
