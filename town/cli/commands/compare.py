from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from town.cli.options import Seconds, Section, assignments, complete_target, json_option, out_option
from town.cli.output import plugins_aside, print_json, print_table, say, short_path

if TYPE_CHECKING:
    from protocol.records import Event
    from town.explore.paired import Paired
    from town.lab.comparison import Comparison

SECTION = Section.TEST

_TRIALS = 20


@click.command("compare", epilog="Example: town compare capability_spoofing --swap auth=plain.v1")
@click.argument("target", metavar="NAME or FILE", shell_complete=complete_target)
@click.option(
    "--swap",
    "swaps",
    multiple=True,
    required=True,
    callback=assignments,
    metavar="LAYER=PLUGIN",
    help="The rule to change in the second run; or a setting, as NAME=VALUE.",
)
@click.option(
    "--layer",
    "layers",
    multiple=True,
    callback=assignments,
    metavar="LAYER=PLUGIN",
    help="A rule for both runs.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=assignments,
    metavar="NAME=VALUE",
    help="A setting for both runs.",
)
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    help=f"Compare measures over this many seeds. Default: {_TRIALS} if a plugin has a measure, else 1.",
)
@click.option(
    "--plugin", "plugins", multiple=True, type=click.Path(path_type=Path), help="Load this plugin file."
)
@click.option("--seed", type=int, help="The seed of both runs.")
@click.option("--timeout", type=Seconds(), help="The time that each run may take.")
@out_option
@json_option
def command(
    target: str,
    swaps: dict[str, str],
    layers: dict[str, str],
    settings: dict[str, str],
    trials: int | None,
    plugins: tuple[Path, ...],
    seed: int | None,
    timeout: float | None,
    out: Path,
    as_json: bool,
) -> None:
    """Run a scenario under two sets of rules, and show what changed."""
    from town.base.setting_values import parse_setting
    from town.lab.comparison import compare
    from town.lab.runs import Request

    with plugins_aside():
        values = {name: parse_setting(name, text) for name, text in settings.items()}
        comparison = compare(
            Request(target, seed, layers, plugins, timeout_s=timeout, settings=values), swaps, out
        )
        paired, trials = None, trials or (_TRIALS if comparison.measures else 1)
        if trials > 1:
            from town.explore.paired import run_pair

            paired = run_pair(comparison.requests[0].spec, comparison.requests[1].spec, out, trials, seed)
    if not as_json:
        _show(comparison)
        if paired is not None:
            _show_measures(paired)
        return
    sides = {"baseline": comparison.baseline, "swapped": comparison.swapped}
    difference = comparison.first_difference()
    print_json(
        {
            **{
                label: {
                    "verdict": side.result.verdict,
                    "bundle": side.path,
                    "trace_digest": side.run.config["trace_digest"],
                }
                for label, side in sides.items()
            },
            "swaps": comparison.swaps,
            "stages": comparison.rows,
            "changed": _changed(comparison),
            "measures": comparison.measures,
            "trials": paired
            and {"folder": paired.folder, "cells": paired.summary.cells, "changes": paired.changes},
            "first_difference": difference and dict(zip(sides, difference, strict=True)),
        }
    )


def _changed(comparison: Comparison) -> list[str]:
    return [row.name for row in comparison.rows if row.baseline != row.swapped]


def _show(comparison: Comparison) -> None:
    from town.evidence.verdicts import STATUS_LABELS

    left, right = (
        ", ".join(f"{layer}={pair[side]}" for layer, pair in comparison.swaps.items()) for side in (0, 1)
    )
    changed = _changed(comparison)
    notes = {stage.name: stage.note for stage in comparison.swapped.result.stages}
    rows = [
        (
            row.name,
            *(STATUS_LABELS[status] if status else "-" for status in (row.baseline, row.swapped)),
            notes.get(row.name, "") if row.name in changed else "",
        )
        for row in comparison.rows
    ]
    verdicts = (
        "Verdict",
        comparison.baseline.result.verdict.upper(),
        comparison.swapped.result.verdict.upper(),
        "",
    )
    measures = [
        (name, *("-" if value is None else f"{value:,.6g}" for value in values), "")
        for name, values in comparison.measures.items()
    ]
    print_table(("Stage", left, right, "What changed"), [*rows, verdicts, *measures])
    say(f"\nThe swap changed: {', '.join(changed) or 'no stage'}.")
    if difference := comparison.first_difference():
        say("The first event that differs:")
        for label, event, other in zip((left, right), difference, difference[::-1], strict=True):
            say(f"  {label}: {_line(event, other)}")
    else:
        say("The two traces are the same.")
    say(f"Bundles: {short_path(comparison.baseline.path)} {short_path(comparison.swapped.path)}")


def _show_measures(paired: Paired) -> None:
    from town.cli.measures_output import interval_text, print_measures
    from town.explore.campaign import MEASURES_PLOT, TABLE
    from town.explore.distributions import figure, titled

    first, second = paired.summary.cells
    passed = f"{first.verdicts['passed']:,} passed before the swap and {second.verdicts['passed']:,} after"
    say(f"\nUnder {first.trials:,} seeds, {passed}.\n")
    print_measures(paired.summary)
    changes = paired.changes.items()
    rows = [
        (titled(name, it.unit), f"{it.count:,}", figure(it.mean), interval_text(it)) for name, it in changes
    ]
    print_table(("Change, seed by seed", "Pairs", "Mean", "95% interval"), rows)
    if first.identical and second.identical:
        say("\nNote: Every seed gave the same trace, so these are one observation.")
    say(f"\nTable: {short_path(paired.folder / TABLE)}\nPlot: {short_path(paired.folder / MEASURES_PLOT)}")


def _line(event: Event | None, other: Event | None) -> str:
    from town.base.text import excerpt

    if event is None:
        return "the trace has ended"
    shared = other.detail.items() if other and other.kind == event.kind else ()
    # A long detail is cut, so what both sides say must not crowd out what differs.
    detail = dict(item for item in event.detail.items() if item not in shared) or event.detail
    return f"{event.event_id} at {event.at:g} s, {event.kind} {event.subject} {excerpt(detail)}"
