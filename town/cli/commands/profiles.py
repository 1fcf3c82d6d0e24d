import click

from town.cli.options import Section, json_option
from town.cli.output import print_json, print_table

SECTION = Section.TEST


@click.command("profiles", epilog="Example: town profiles quote-clean > my-profile.yaml")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the Track's and the pools' profiles, or print one to start your own from."""
    from town.base.errors import InputError
    from town.base.places import bundled
    from town.base.text import unknown
    from town.cli.pool_run import find_pool_profile
    from town.track.profiles import bundled_profiles, find_profile

    pools = bundled("pool")
    files = bundled_profiles() | pools
    if name is not None and name.lower() not in files:
        raise InputError(unknown("profile", name, files))
    if name is not None and not as_json:
        click.echo(files[name.lower()].read_text(), nl=False)
    elif name is not None:
        print_json(find_pool_profile(name) if name.lower() in pools else find_profile(name).profile.record())
    else:
        profiles = [
            find_pool_profile(name) if name in pools else find_profile(name).profile for name in files
        ]
        rows = [{"name": it.name, "fault": it.fault, "description": it.description} for it in profiles]
        if as_json:
            print_json(rows)
        else:
            print_table(["Profile", "Fault", "What happens"], [list(row.values()) for row in rows])
