"""Showing the end of what a failed agent printed."""

from pathlib import Path

from town.cli.output import say, short_path

_LINES = 15
_COLUMNS = 300


def show_tail(name: str, file: Path) -> None:
    text = file.read_text(errors="replace") if file.exists() else ""
    if text.strip():
        say(f"The end of {name}'s output ({short_path(file)}):", err=True)
        say("".join(f"  | {line[:_COLUMNS]}\n" for line in text.splitlines()[-_LINES:]), err=True)
