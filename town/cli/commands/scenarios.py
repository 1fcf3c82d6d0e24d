import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table

SECTION = Section.TEST


@click.command("scenarios", epilog="Example: town scenarios --json")
@json_option
def command(as_json: bool) -> None:
    """List the Lab scenarios that come with Town."""
    from town.base.documents import load_document
    from town.base.places import bundled

    listed = []
    for name, path in bundled("scenarios").items():
        scenario = load_document(path).value
        listed.append(
            {
                "name": name,
                "agents": sum(entry.get("count", 1) for entry in scenario["agents"]),
                "faults": list(dict.fromkeys(fault["action"] for fault in scenario.get("faults", ()))),
                "verdict": scenario.get("expect_verdict", "passed"),
                "description": scenario["description"],
                "file": path,
            }
        )
    if as_json:
        print_json(listed)
    else:
        rows = ((s["name"], ", ".join(s["faults"]), s["verdict"], s["description"]) for s in listed)
        print_table(("Scenario", "Faults", "Verdict", "What happens"), rows)
