import pytest


@pytest.fixture
def own_time(mock_clock):
    """For a subject in the test's own loop. Time moves only when both sides wait, so load closes no window."""
    mock_clock.autojump_threshold = 0.005
    return mock_clock
