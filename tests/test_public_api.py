import importlib
import re
from collections import defaultdict

import pytest

from tests.support import ROOT


def listed():
    names = defaultdict(set)
    for module, cell in re.findall(
        r"^\| `([\w.]+)` \| (.*?) \|", (ROOT / "docs/reference/python.md").read_text(), re.M
    ):
        names[module] |= set(re.findall(r"`(\w+)`", cell))
    return names


def test_every_listed_name_can_be_imported():
    modules = {importlib.import_module(module): names for module, names in listed().items()}
    assert len(modules) > 5
    assert not [name for module, names in modules.items() for name in names if not hasattr(module, name)]


@pytest.mark.parametrize("module", ["town", "town.lab", "town.path"])
def test_every_exported_name_is_listed(module):
    assert set(importlib.import_module(module).__all__) - {"__version__"} == listed()[module]
