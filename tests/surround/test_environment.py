import shlex
import sys

from town.surround import OUTPUT_FILE
from town.surround.environment import DUMMY_KEY


def test_the_agent_gets_a_real_key_only_if_the_profile_asks_for_it(surround, monkeypatch):
    own = {"BANK_API_KEY": "live-bank", "MODEL_KEY": "live-model", "REGION": "north"}
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    command = shlex.join([sys.executable, "-c", f"import os; print(*map(os.getenv, {list(own)}))"])
    env = {"TOOLS_URL": "$http", "OPENAI_BASE_URL": "$model", "MODEL_KEY": "$MODEL_KEY"}
    bundle = surround(None, command=command, env=env).bundle
    assert (bundle.path / "state" / OUTPUT_FILE).read_text().split() == [DUMMY_KEY, "live-model", "north"]
    assert not any(b"live-" in file.read_bytes() for file in bundle.path.glob("*.*"))
