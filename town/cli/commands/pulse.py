from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from town.cli.catalog_output import progress
from town.cli.options import Seconds, Section, assignments, json_option, real_stdout
from town.cli.output import print_json, print_table, say
from town.cli.path_options import ca_file_option

if TYPE_CHECKING:
    from town.catalog.pulse.history import Endpoint, Probe
    from town.catalog.pulse.report import Figures

SECTION = Section.TEST

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("pulse", epilog="Example: town pulse --target shop=http://127.0.0.1:8000/health --count 10")
@click.option(
    "--target", "targets", multiple=True, metavar="NAME=URL", callback=assignments, help="Probe this."
)
@click.option("--targets", "targets_file", type=_FILE, help="A YAML file of `name: URL` lines to probe.")
@click.option(
    "--count",
    type=click.IntRange(0, 1 << 62),
    metavar="N",
    default=1,
    help="Probes of each; 0 is until stopped.  [default: 1]",
)
@click.option("--interval", type=Seconds(), default=60, show_default=True, help="Between a target's probes.")
@click.option("--timeout", type=Seconds(), default=10, show_default=True, help="The total for one probe.")
@click.option("--db", type=_FILE, default="pulse.db", show_default=True, help="The history.")
@ca_file_option
@click.option("--report", is_flag=True, help="Show availability and latency for the whole history.")
@click.option("--records", is_flag=True, help="Print every probe as an evidence record, one a line.")
@json_option
def command(
    targets: dict[str, str],
    targets_file: Path | None,
    count: int,
    interval: float,
    timeout: float,
    db: Path,
    ca_file: Path | None,
    report: bool,
    records: bool,
    as_json: bool,
) -> None:
    """Probe services on a schedule, and report their availability."""
    from town.catalog.pulse.history import open_history
    from town.catalog.pulse.report import summarise
    from town.catalog.pulse.targets import read_targets

    if report and records:
        raise click.UsageError("Give --report or --records, not both.")
    listed = read_targets(targets_file) if targets_file else {}
    if twice := sorted(listed.keys() & targets.keys()):
        raise click.UsageError(f"{twice[0]} is in both --target and --targets. Keep one.")
    if targets := listed | targets:
        import trio

        from town.catalog.pulse.probing import Schedule, pulse

        trio.run(pulse, targets, db, Schedule(count or None, interval, timeout), _show_probe, ca_file)
    elif not (report or records):
        raise click.UsageError(
            "Give --target NAME=URL to probe, or --report or --records to read the history."
        )
    with open_history(db) as history:
        if records and as_json:
            print_json(list(history.records()))
        elif records:
            from msgspec.json import encode

            out = real_stdout().buffer
            for record in history.records():
                out.write(encode(record) + b"\n")
            out.flush()
        elif as_json:
            print_json(summarise(history, None if report else targets))
        else:
            _print_report(summarise(history, None if report else targets))


def _show_probe(endpoint: Endpoint, probe: Probe) -> None:
    outcome = f"down: {probe.failure}" if probe.failure else f"up in {probe.latency_ms:,.1f} ms"
    progress(f"{_clock(probe.at)}  {endpoint.name} is {outcome}")


def _print_report(found: list[Figures]) -> None:
    from town.catalog.pulse.report import LEGEND

    labels, earlier = [], 0
    for figures in found:
        earlier = 0 if figures.current else earlier + 1
        labels.append(f"{figures.name} (earlier {earlier})" if earlier else figures.name)
    rows = [
        (label, each.percent, f"{each.up:,}/{each.probes:,}", *_latencies(each), each.chart)
        for label, each in zip(labels, found, strict=True)
    ]
    print_table(["Target", "Up", "Probes", "p50 ms", "p95 ms", "p99 ms", "Chart"], rows)
    say(f"\n{LEGEND}")
    for label, each in zip(labels, found, strict=True):
        state = "up" if each.up_now else "DOWN"
        say(f"\n{label}: {each.url}")
        say(f"  {state} at {_clock(each.last_at)}; probed since {_clock(each.first_at)}")
        if each.last_failure:
            say(f"  last failure: {each.last_failure}")


def _latencies(figures: Figures) -> list[str]:
    return [f"{ms:,.{1 if ms < 100 else 0}f}" for ms in figures.latency_ms.values()] or ["-"] * 3


def _clock(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(at))
