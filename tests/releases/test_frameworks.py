"""docs/reference/frameworks.md says what Town sees, and what it marks is so without Town too."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from os import environ
from pathlib import Path

import pytest

from tests.releases.frameworks import COLUMNS, FRAMEWORKS, Run, cells_on_page, rows_of, rows_on_page
from tests.support import program

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(1800)]

HANG_S = 20 * 60
"""Longer than any wait on the page that ends."""


def marked(name, *, waiting):
    cells = {title: cell.strip("*") for title, cell in cells_on_page(name).items() if cell.startswith("*")}
    return {(name, title): it for title, it in cells.items() if it.endswith(("hangs", " min")) == waiting}


def without_town(name, title, folder):
    fault = COLUMNS[title].fault
    command, variables = FRAMEWORKS[name].command("Book a seat", streams=COLUMNS[title].streams)
    world = [sys.executable, Path(__file__).with_name("without_town.py"), fault.action, fault.nth, HANG_S]
    words = [program("unshare"), "-rn", *map(str, world), *command]
    printed = subprocess.check_output(words, cwd=folder, env=environ | variables, stdin=subprocess.DEVNULL)
    return Run(**json.loads(printed)).told(fault)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_page_says_what_town_sees(name, tmp_path):
    assert rows_of(name, tmp_path) == rows_on_page(name), "Run python -m tests.releases.frameworks"


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_finding_shows_without_town(name, tmp_path):
    cells = marked(name, waiting=False)
    assert {cell: without_town(*cell, tmp_path) for cell in cells} == cells


def test_each_wait_is_as_long_on_a_real_clock(tmp_path):
    cells = {cell: told for name in FRAMEWORKS for cell, told in marked(name, waiting=True).items()}
    with ThreadPoolExecutor(len(cells)) as pool:
        seen = pool.map(lambda cell: without_town(*cell, tmp_path), cells)
    assert dict(zip(cells, seen, strict=True)) == cells
