"""Town in a test suite. Installing it adds the `town` fixture to pytest."""

import shlex
import sys
from pathlib import Path

import pytest

SELLER = {"seller": "cmd:" + shlex.join([sys.executable, str(Path(__file__).with_name("http_seller.py"))])}


@pytest.mark.parametrize("profile", ["quote-duplicate-delivery", "quote-lost-ack"])
def test_the_seller_answers_once(town, profile):
    town.run(profile, agent=SELLER, wire="memory").assert_passed()


def test_no_fault_breaks_the_auction(town):
    town.explore("auction", trials=200).assert_passed()
