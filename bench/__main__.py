"""Run the benchmarks, and print a Markdown table."""

import json
import os
import pkgutil
import platform
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

import bench
from bench.measure import Figure, measured_apart

NAMES = sorted(
    module.name
    for module in pkgutil.iter_modules(bench.__path__)
    if not module.ispkg and module.name != "measure" and not module.name.startswith("_")
)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _row(figure: Figure) -> str:
    peers = "; ".join(f"{name} {_number(value)}" for name, value in figure.peers.items())
    outcome = {True: ": met", False: ": **missed**", None: ""}[figure.met]
    cells = (
        figure.work,
        f"{_number(figure.town)} {figure.unit}",
        peers,
        figure.target + outcome,
        figure.note,
    )
    return f"| {' | '.join(cells)} |"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small sizes, to try the benchmarks. The figures mean little.")
@click.option("--json", "json_file", type=click.Path(path_type=Path), help="Also write the figures here.")
def main(names: tuple[str, ...], quick: bool, json_file: Path | None) -> None:
    system = f"{platform.system()} {platform.machine()}"
    machine = f"{os.cpu_count()} cores, {system}, Python {platform.python_version()}"
    print(machine, "", "| Work | Town | Peers | Target | Note |", "|---|---|---|---|---|", sep="\n")
    figures = []
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOWN_HOME"] = home
        for name in names or NAMES:
            for figure in measured_apart(name, quick):
                print(_row(figure), flush=True)
                figures.append({"benchmark": name, **asdict(figure)})
    if json_file:
        json_file.write_text(json.dumps({"machine": machine, "figures": figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
