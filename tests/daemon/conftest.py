import pytest

from tests.daemon.rig import Run, daemon_in


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon takes every test's runs and abuse, and must come through."""
    with daemon_in(tmp_path_factory.mktemp("daemon")) as process:
        yield process
        assert process.poll() is None


@pytest.fixture
def run(daemon):
    return Run.create(daemon.url, lease_seconds=600)
