import gc

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Every worker holds the whole suite, which each full collection would otherwise scan."""
    gc.freeze()
    gc.set_threshold(50_000, 1, 1)


@pytest.fixture(autouse=True)
def town_home(tmp_path_factory, monkeypatch):
    """No test touches the real keys and stores of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TOWN_HOME", str(home))
    return home
