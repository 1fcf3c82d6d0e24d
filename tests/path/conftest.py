import pytest


@pytest.fixture
def own_time(mock_clock):
    """For a subject in the test's loop. Time moves only when both sides wait, whatever the load."""
    mock_clock.autojump_threshold = 0.005
    return mock_clock
