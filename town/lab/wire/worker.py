"""The process that holds the agents under `--wire ws`. Its arguments are plugin files."""

import sys
from pathlib import Path

from town.lab.plugins import Catalog
from town.lab.wire.guest import run_guest

if __name__ == "__main__":
    catalog = Catalog()
    for path in sys.argv[1:]:
        catalog.load_file(Path(path))
    run_guest(lambda role: catalog.find("role", role)(), catalog.explain)
