"""Changing a command so that the hooks reach it. Town uses this too."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def is_python(program: str) -> bool:
    return re.fullmatch(r"python[\d.]*", os.path.basename(program)) is not None


def with_hooks(argv: Sequence[str]) -> list[str]:
    """The same command, with `boot.py` in front of a script that would not import `sitecustomize`."""
    words, place, bare = list(argv), 1, False
    while is_python(words[0]) and place < len(words) and re.fullmatch("-[bBdEIOPqsSuvxWX]+", words[place]):
        bare |= bool(set(words[place]) & set("SIE"))
        place += 2 if words[place][-1] in "WX" else 1
    runs_code = place < len(words) and (words[place] in ("-c", "-m") or not words[place].startswith("-"))
    if bare and runs_code and not words[place].startswith(FOLDER):
        words.insert(place, os.path.join(FOLDER, "boot.py"))
    return words
