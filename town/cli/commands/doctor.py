import sys

import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.START


@click.command("doctor", epilog="Example: town doctor --json > for-a-bug-report.json")
@json_option
def command(as_json: bool) -> None:
    """Check that Town works on this machine.

    It tries each part for real, and reaches nothing beyond loopback. Exits 1 if a check fails.
    """
    import trio

    from town.doctor import check_up
    from town.evidence.verdicts import STATUS_LABELS

    checks = trio.run(check_up)
    broken = [check.name for check in checks if check.status == "failed"]
    if as_json:
        print_json({"ok": not broken, "checks": checks})
    else:
        print_table(["Check", "Status", "Note"], [(c.name, STATUS_LABELS[c.status], c.note) for c in checks])
        say(f"\nTo fix: {', '.join(broken)}." if broken else "\nAll is well. Start with: town run")
    sys.exit(1 if broken else 0)
