"""What the commands for services, protocols and Pulse have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from town.cli.options import Command
from town.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from town.catalog.entries import Pinned


def catalog_option(default: str) -> Callable[[Command], Command]:
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "--out", type=folder, default=default, show_default=True, help="The catalog's folder."
    )


def progress(line: str) -> None:
    if sys.stderr.isatty():
        say(line, err=True)


def print_entry(pinned: Pinned[Any], *, as_json: bool) -> None:
    """The entry as JSON, or its checks followed by its own description."""
    from msgspec.structs import asdict

    from town.evidence.verdicts import STATUS_LABELS

    entry = pinned.entry
    if as_json:
        print_json(
            {**asdict(entry), "verdict": entry.verdict, "folder": pinned.folder, "created": pinned.created}
        )
        return
    rows = [(check.name, STATUS_LABELS[check.status], check.note) for check in entry.checks]
    print_table(["Check", "Status", "Note"], rows)
    say("\n".join(["", *entry.describe(pinned.folder), f"Fingerprint: {entry.fingerprint}"]))


def conclude_import(pinned: Pinned[Any], *, as_json: bool) -> NoReturn:
    print_entry(pinned, as_json=as_json)
    if not as_json:
        say(f"{'Pinned' if pinned.created else 'Already pinned, and left as it is'}: {pinned.folder}")
    sys.exit(1 if pinned.entry.verdict == "failed" else 0)
