import json

import pytest

from tests.support import town, town_json
from town import modes
from town.base.errors import InputError


def test_every_name_in_the_table_loads():
    names = [name for mode in modes.MODES.values() for name in (mode.profile, mode.run, mode.trials) if name]
    names += [name for mode in modes.MODES.values() for name in mode.evaluators.values()]
    assert all(callable(modes.load(name)) for name in names)


@pytest.mark.parametrize("kind", ["track", "lab", "pool", "surround"])
def test_a_stated_kind_outranks_the_keys(kind, tmp_path):
    (file := tmp_path / "mine.yaml").write_text(f"kind: {kind.title()}\nagents: []\n")
    assert modes.mode_to_run(str(file), {}).kind == kind


def test_a_wrong_kind_is_refused_with_its_line(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("name: a\nkind: trak\n")
    with pytest.raises(InputError, match=r'line 2: kind: unknown kind "trak". Did you mean "track"'):
        modes.mode_to_run(str(file), {})
    file.write_text("kind: lab\n")
    with pytest.raises(InputError, match="this is a Lab scenario, and a Path profile is needed"):
        modes.read_profile(file, "path")


def test_a_bundle_says_its_true_mode_and_cannot_be_filed_under_another(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("kind: pool\n" + town("profiles", "pool-shared-work").stdout)
    bundle = town_json("run", file, "--out", tmp_path)["bundle"]
    manifest = tmp_path / bundle / "manifest.json"
    assert json.loads(manifest.read_text())["mode"] == "pool"
    town("verify", bundle)
    manifest.write_text(manifest.read_text().replace('"pool"', '"track"'))
    done = town("verify", bundle, exits=1)
    assert "on the mode" in done.stdout + done.stderr
