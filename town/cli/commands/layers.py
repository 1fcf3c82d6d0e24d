import sys
from pathlib import Path
from typing import Any

import click

from town.cli.options import Section, json_option
from town.cli.output import plugins_aside, print_json, print_table

SECTION = Section.BUILD


@click.command("layers", epilog="Example: town layers --plugin my_ledger.py --check")
@click.option(
    "--plugin", "plugins", multiple=True, type=click.Path(path_type=Path), help="Also load this plugin file."
)
@click.option("--check", is_flag=True, help="Run each plugin through its layer's contract suite.")
@json_option
def command(plugins: tuple[Path, ...], check: bool, as_json: bool) -> None:
    """List the Lab's twelve layers and the plugins for each.

    With --check, it exits 1 if a plugin that is not Town's own breaks its contract.
    """
    with plugins_aside():
        listed = _listing(plugins, check)
    if as_json:
        print_json(listed)
    else:
        rows = (
            (
                row["layer"],
                f"{row['plugin']}{' (default)' if row['default'] else ''}",
                row["source"],
                (" ".join(row["broken"]) or "Kept.") if check else row["summary"],
            )
            for row in listed
        )
        print_table(("Layer", "Plugin", "From", "Contract" if check else "What it does"), rows)
    sys.exit(int(any(row.get("broken") and row["source"] != "town" for row in listed)))


def _listing(plugins: tuple[Path, ...], check: bool) -> list[dict[str, Any]]:
    from town.lab.contracts import broken_promises
    from town.lab.layers import DEFAULT_LAYERS
    from town.lab.plugins import Catalog, summary

    catalog = Catalog()
    catalog.load_installed()
    for path in plugins:
        catalog.load_file(path)
    return [
        {
            "layer": layer,
            "plugin": name,
            "default": name == default,
            "source": catalog.sources.get((layer, name), "town"),
            "summary": summary(plugin),
            **({"broken": broken_promises(layer, plugin, catalog)} if check else {}),
        }
        for layer, default in DEFAULT_LAYERS.items()
        for name, plugin in catalog.places[layer].items()
    ]
