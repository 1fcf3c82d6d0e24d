from pathlib import Path
from typing import Any

import click

from town.cli.options import Section, completing, json_option
from town.cli.output import print_json, print_table

SECTION = Section.TEST

_MODES = ("track", "pool", "surround", "path")


@click.command("profiles", epilog="Example: town profiles quote-clean > my-profile.yaml")
@click.argument("name", required=False, shell_complete=completing(*_MODES))
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the bundled profiles, or print one to start your own from."""
    from town.base.errors import InputError
    from town.base.places import bundled
    from town.base.text import unknown

    files = {name: (mode, path) for mode in _MODES for name, path in bundled(mode).items()}
    if name is None:
        _list([_row(name, *place) for name, place in files.items()], as_json)
        return
    without_versions = {name.partition("@")[0]: place for name, place in files.items()}
    if (place := (without_versions | files).get(name.lower())) is None:
        raise InputError(unknown("profile", name, files))
    if as_json:
        print_json(_record(*place))
    else:
        click.echo(place[1].read_text(), nl=False)


def _list(rows: list[dict[str, str]], as_json: bool) -> None:
    if as_json:
        print_json(rows)
        return
    columns = {"Profile": "name", "Mode": "mode", "What happens": "description"}
    print_table(list(columns), [[row[key] for key in columns.values()] for row in rows])
    click.echo(
        "\nRun one with `town run NAME`, or a Path profile with `town test-agent --path-profile NAME`."
    )


def _row(name: str, mode: str, path: Path) -> dict[str, str]:
    from town.base.documents import load_document

    keys = load_document(path).value
    return {
        "name": name,
        "mode": mode,
        "fault": keys.get("fault", "none"),
        "description": keys["description"],
    }


def _record(mode: str, path: Path) -> Any:
    import msgspec

    from town.base.documents import load_document
    from town.pool.profile import find_profile as find_pool_profile
    from town.track.loading import find_profile

    if mode == "track":
        return find_profile(path.stem).profile.record()
    if mode == "pool":
        return msgspec.to_builtins(find_pool_profile(path.stem))
    return {"name": path.stem} | load_document(path).value
