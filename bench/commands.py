"""Whole commands, from the shell's point of view."""

import tempfile
from collections.abc import Iterable

from bench.measure import TOWN, Figure, command_seconds


def run(quick: bool) -> Iterable[Figure]:
    repeats = 3 if quick else 9
    with tempfile.TemporaryDirectory() as out:
        for words, limit_s in [
            (["--help"], 0.2),
            (["run"], 1.5),
            (["run", "--wire", "http"], None),
            (["run", "--wire", "memory"], None),
        ]:
            took_s = command_seconds([TOWN, *words, *(["--out", out] if "run" in words else [])], repeats)
            target, met = (f"{limit_s} s", took_s <= limit_s) if limit_s else ("", None)
            yield Figure(f"town {' '.join(words)}", "s", took_s, target=target, met=met)
