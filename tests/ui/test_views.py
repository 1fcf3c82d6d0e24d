"""Which bundles the screens list."""

import os
import shutil

from tests.evidence.samples import GOLDEN
from town.ui import views


def place(folder, name, written_at):
    bundle = shutil.copytree(GOLDEN / "town-lab-1", folder / name)
    for path in (bundle / "manifest.json", bundle):
        os.utime(path, (written_at, written_at))
    return bundle


def listed(folder, *limit):
    return {row[0] for row in views.bundle_rows(folder, *limit)}


def test_a_searchs_newest_bundles_are_listed_beside_other_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "BUNDLES_OF_A_SEARCH_MAX", 2)
    assert listed(tmp_path) == set()
    (place(tmp_path, "runs/damaged", 1) / "manifest.json").unlink()
    for at, name in enumerate(
        ["sim-1", "search/sim-2", "search/sim-3", "search/sim-4", "search/.unfinished"]
    ):
        place(tmp_path, f"runs/{name}", at)
    (tmp_path / "runs/search/index.html").touch()
    assert listed(tmp_path) == {"runs/damaged", "runs/sim-1", "runs/search/sim-3", "runs/search/sim-4"}


def test_drawing_an_old_run_does_not_make_it_the_last(tmp_path):
    place(tmp_path, "runs/new", 2)
    (place(tmp_path, "runs/old", 1) / "town.html").touch()
    assert listed(tmp_path, 1) == {"runs/new"}
