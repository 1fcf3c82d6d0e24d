from pathlib import Path

import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.EVIDENCE


@click.command("board", epilog="Example: town board runs")
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@json_option
def command(folders: tuple[Path, ...], as_json: bool) -> None:
    """Rank the verified bundles in some folders (default: runs) by pass rate."""
    from town.evidence.board import build_board

    board = build_board(folders or [Path("runs")])
    if as_json:
        lines = [
            {
                "profile": line.profile,
                "subject": line.subject,
                "pass_rate": line.pass_rate,
                "verdicts": dict(line.verdicts),
                "bundles": [path for _, path in sorted(line.bundles)],
            }
            for line in board.lines
        ]
        left_out = [{"bundle": path, "reason": reason} for path, reason in board.left_out.items()]
        print_json({"lines": lines, "left_out": left_out})
        return
    if board.lines:
        rows = (
            [
                # Rounded down, so that 100% means every run.
                f"{100 * line.verdicts['passed'] // line.judged}%" if line.judged else "-",
                line.profile,
                line.subject,
                *(line.verdicts[verdict] for verdict in ("passed", "failed", "incomplete", "error")),
                max(line.bundles)[1],
            ]
            for line in board.lines
        )
        print_table(["Rate", "Profile", "Subject", "Passed", "Failed", "Incomplete", "Error", "Latest"], rows)
    else:
        say("No verified bundles here yet. Make one with: town run")
    for path, reason in board.left_out.items():
        say(f"Left out {path}: {reason}")
