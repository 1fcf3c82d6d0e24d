import msgspec
import pytest
import yaml

from tests.surround.corpus import PROFILE, connector
from town.surround import load_plan, run_trial


@pytest.fixture
def profile_file(tmp_path):
    """The corpus's profile as a file, with some keys replaced. None removes one."""

    def write(**changes):
        whole = yaml.safe_load(PROFILE.read_text()) | {"limits": {"answer_seconds": 60}} | changes
        file = tmp_path / "profile.yaml"
        file.write_text(yaml.safe_dump({key: value for key, value in whole.items() if value is not None}))
        return file

    return write


@pytest.fixture
def surround(tmp_path, profile_file):
    """Run an agent of the corpus, or the profile's own command, and return the trial."""

    def run(agent, *faults, timeout_s=None, **changes):
        file = profile_file(faults=msgspec.to_builtins(faults), **changes)
        plan = load_plan(str(file), {"agent": connector(agent)} if agent else {}, timeout_s)
        return run_trial(plan, tmp_path / "runs")

    return run
