import sys
from pathlib import Path

import click

from town.cli.options import Seconds, Section, json_option, stacked
from town.cli.output import print_json, say

SECTION = Section.TASKS

_file_argument = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_timeout_option = click.option(
    "--timeout", type=Seconds(), default=10, show_default=True, help="When a program is killed."
)
fetch_options = stacked(
    click.option("--fetch-folder", type=click.Path(path_type=Path), help="Let load() read files here."),
    click.option(
        "--fetch-origin", multiple=True, metavar="URL", help="Let load() GET from here. Repeatable."
    ),
    click.option("--fetch-plugin", metavar="FILE.py:FUNCTION", help="Let load() call this function."),
)
"""What `load` may reach, for every command that runs ATL."""


@click.group("atl", epilog="Example: town atl check value.atl")
def command() -> None:
    """Run, check and test ATL programs in a sandbox."""


@command.command(epilog="Example: town atl run value.atl --args '[\"Acme Corp\"]'")
@_file_argument
@click.option("--fn", default="main", show_default=True, help="The function to call.")
@click.option("--args", "arguments", default="[]", metavar="JSON_ARRAY", help="Its arguments.")
@click.option("--facts", type=click.Path(dir_okay=False, path_type=Path), help="A JSON object: uri to value.")
@fetch_options
@click.option("--trace", is_flag=True, help="Also show what was fetched, stipulated and objected to.")
@_timeout_option
@json_option
def run(
    file: Path,
    fn: str,
    arguments: str,
    facts: Path | None,
    fetch_folder: Path | None,
    fetch_origin: tuple[str, ...],
    fetch_plugin: str | None,
    trace: bool,
    timeout: float,
    as_json: bool,
) -> None:
    """Call a function in FILE, and print its value and confidence."""
    import json

    import trio

    from town.tasks.sandbox import files
    from town.tasks.sandbox.fetchers import open_fetcher

    source, args = files.read_source(file), files.read_arguments(arguments)
    table = files.read_facts(facts) if facts else None
    fetcher = open_fetcher(table=table, folder=fetch_folder, origins=fetch_origin, plugin=fetch_plugin)
    outcome = trio.run(files.run_source, source, fn, args, fetcher, timeout)
    if as_json:
        error = outcome.error
        answer = {"value": outcome.value, "conf": outcome.conf, "reused": outcome.reused}
        result = {"error": error.to_json()} if error else answer
        print_json(result | ({"trace": outcome.trace} if trace else {}))
    else:
        for line in outcome.trace if trace else ():
            say(line, err=True)
        if outcome.error:
            say(f"{file}: {outcome.error}", err=True)
        else:
            reused = f"; reused {', '.join(outcome.reused)}" if outcome.reused else ""
            say(f"{json.dumps(outcome.value, ensure_ascii=False)} (conf {outcome.conf}{reused})")
    sys.exit(1 if outcome.error else 0)


@command.command(epilog="Example: town atl check value.atl")
@_file_argument
@_timeout_option
@json_option
def check(file: Path, timeout: float, as_json: bool) -> None:
    """Find the faults in FILE that show without running it."""
    import trio

    from protocol.atl import AtlError
    from town.tasks.sandbox import files

    try:
        checked = trio.run(files.check_source, files.read_source(file), timeout)
    except AtlError as error:
        if as_json:
            print_json({"error": error.to_json()})
        else:
            say(f"{file}: {error}", err=True)
        sys.exit(1)
    if as_json:
        print_json(checked)
    else:
        headers = [f"{name}({', '.join(parameters)})" for name, parameters in checked.functions.items()]
        say(f"{file} is valid. It defines {', '.join(headers) or 'nothing'}.")


@command.command(epilog="Example: town atl test spec/atl/cases.json")
@_file_argument
@_timeout_option
@json_option
def test(file: Path, timeout: float, as_json: bool) -> None:
    """Run the JSON cases in FILE, each on a new agent."""
    import trio

    from town.tasks.sandbox import files

    cases = files.read_case_file(file)
    failures = trio.run(files.run_cases, cases, timeout)
    passed = len(cases) - len(failures)
    if as_json:
        listed = [{"name": name, "difference": difference} for name, difference in failures]
        print_json({"passed": passed, "failed": len(failures), "failures": listed})
    else:
        for name, difference in failures:
            say(f"FAIL {name}: {difference}")
        say(f"{passed} passed, {len(failures)} failed")
    sys.exit(1 if failures else 0)
