import msgspec
import pytest
import yaml

from tests.surround.corpus import PROFILE, connector
from tests.surround.rig import Folder
from town.surround.plan import load_plan
from town.surround.runner import run_trial


@pytest.fixture
def profile_file(tmp_path):
    """The corpus's profile as a file, with some keys replaced. None removes one."""

    def write(**changes):
        whole = yaml.safe_load(PROFILE.read_text()) | changes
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


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "agent")


@pytest.fixture(params=["kernel", "hooks"])
def sealed(request, tmp_path):
    """A folder whose runs have one kind of seal, and then the other."""
    return Folder(tmp_path / "agent", seal=request.param)
