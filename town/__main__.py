"""`python -m town`."""

import sys

# `-m` puts the working folder first on the path, where a user's `protocol.py` would shadow ours.
if not sys.flags.safe_path:
    sys.path.append(sys.path.pop(0))

from town.cli import main

main()
