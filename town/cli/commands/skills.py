import sys
from pathlib import Path

import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table, say

SECTION = Section.BUILD


@click.command("skills", epilog="Example: town skills town-protocol")
@click.argument("name", required=False)
@click.option("--validate", "file", type=click.Path(path_type=Path), help="Check a skill file of your own.")
@json_option
def command(name: str | None, file: Path | None, as_json: bool) -> None:
    """List the bundled skills, print one, or check your own."""
    from town.agents.skills import bundled_skills, load_skill

    if file is not None:
        if name is not None:
            raise click.UsageError("Give a skill's name or --validate FILE, not both.")
        _validate(file, as_json)
    elif name is not None:
        skill = load_skill(name)
        print_json(skill) if as_json else say(skill.text.rstrip())
    elif as_json:
        print_json(bundled_skills())
    else:
        rows = [(skill.name, skill.role, skill.summary) for skill in bundled_skills()]
        print_table(["Skill", "Role", "Summary"], rows)


def _validate(file: Path, as_json: bool) -> None:
    from town.agents.skills import InvalidSkill, read_skill

    try:
        skill = read_skill(file)
        problems, verdict = [], f"VALID: {skill.name}, version {skill.version}."
    except InvalidSkill as invalid:
        problems, verdict = invalid.problems, "NOT VALID"
    if as_json:
        print_json({"ok": not problems, "problems": problems})
    else:
        say("\n".join([*problems, verdict]))
    sys.exit(1 if problems else 0)
